#!/usr/bin/env python3
"""Measures what each shortcut gains, for the table in docs/performance.md.

It copies the project, puts a switch on each shortcut below, and builds the benchmark once. Then it runs
zklock beside itself with one shortcut off, in the cells where that one should matter. Name some shortcuts
to measure only those.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "target" / "shortcuts"
COPY = WORK / "project"


class Shortcut(NamedTuple):
    """In `file`, the expression `code` gives way to `without` when this is off."""

    file: str
    code: str
    without: str
    workload: str
    shape: str


SHORTCUTS = {
    "hand-over": Shortcut(
        "hold/grant.rs", "last_heard.elapsed() < BRIEF", "false", "mutex", "1x50"
    ),
    "handed-value": Shortcut(
        "queue/lock.rs", "known.value_left_by(&blocker)", "None", "counter", "1x50"
    ),
    "prefetch": Shortcut(
        "queue/lock.rs", "known.has_small_value", "false", "counter", "1x1"
    ),
    "second-watch": Shortcut(
        "queue/rule.rs",
        "me.role == Role::Lock && nearest.role == Role::Lock",
        "false",
        "mutex",
        "4x1",
    ),
    "few-reads": Shortcut(
        "queue/turn.rs", "length >= LONG_QUEUE", "false", "mutex", "4x100"
    ),
    "staying-out": Shortcut(
        "queue/lock.rs",
        "admit::await_admission(call, claim.queue, claim.role)?",
        "()",
        "overload",
        "4x16",
    ),
    "guessed-directories": Shortcut(
        "queue/node.rs", "queue.shapes.guess(&queue.path)", "0", "cold", "4x1"
    ),
    "going-ahead": Shortcut(
        "semaphore.rs", "survey.queued > free", "true", "semaphore", "4x2"
    ),
}


def build() -> str:
    shutil.rmtree(COPY, ignore_errors=True)
    shutil.copytree(ROOT, COPY, ignore=shutil.ignore_patterns("target", ".git"))
    for name, shortcut in SHORTCUTS.items():
        file = COPY / "src" / "recipe" / shortcut.file
        source = file.read_text()
        if source.count(shortcut.code) != 1:
            sys.exit(f"{name}: {shortcut.file} must have exactly one `{shortcut.code}`")
        switched = f'(if crate::is_off("{name}") {{ {shortcut.without} }} else {{ {shortcut.code} }})'
        file.write_text(source.replace(shortcut.code, switched))
    with (COPY / "src" / "lib.rs").open("a") as lib:
        lib.write("""
            #[allow(unused_parens)]
            fn is_off(name: &str) -> bool {
                static OFF: std::sync::OnceLock<String> = std::sync::OnceLock::new();
                OFF.get_or_init(|| std::env::var("SHORTCUT_OFF").unwrap_or_default()) == name
            }
        """)
    command = ["cargo", "bench", "--bench=peers", "--no-run", "--message-format=json"]
    # In the project's own directory, cargo would later take this build for the real one.
    environment = {**os.environ, "CARGO_TARGET_DIR": str(WORK / "target")}
    output = subprocess.run(
        command, cwd=COPY, env=environment, check=True, stdout=subprocess.PIPE
    )
    messages = map(json.loads, output.stdout.splitlines())
    return next(
        it["executable"]
        for it in messages
        if it.get("executable") and it["target"]["name"] == "peers"
    )


def measure(benchmark: str, name: str) -> None:
    shortcut = SHORTCUTS[name]
    command = [
        benchmark,
        "--bench",
        "--contenders",
        "zklock",
        "--rounds",
        "7",
        "--seconds",
        "0.4",
        "--warm-up",
        "8",
    ]
    command += ["--worker", f"off=env SHORTCUT_OFF={name} {benchmark} worker zklock"]
    command += ["--workloads", shortcut.workload, "--shapes", shortcut.shape]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    # The copy without the shortcut is the only peer.
    cell = f"{shortcut.workload} {shortcut.shape}"
    (ratio,) = re.findall(
        rf"\| {cell} \| off \| [^|]+ \| ([^ ]+) \|", output.partition("Ratios:")[2]
    )
    print(f"| {name} | {cell} | {ratio} |", flush=True)


def main() -> None:
    benchmark = build()
    for name in sys.argv[1:] or SHORTCUTS:
        measure(benchmark, name)


if __name__ == "__main__":
    main()
