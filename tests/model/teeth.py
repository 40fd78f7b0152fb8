#!/usr/bin/env python3
"""Shows that the simulation finds a safeguard's absence, without having been written for it.

It copies the project, puts a switch on each safeguard below, and builds the simulation once. Then it
turns them off one at a time, and runs the seeds that `cargo test` runs. It fails unless each is found.
Name some safeguards to try only those.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "target" / "teeth"


class Safeguard(NamedTuple):
    """In `file`, the expression or statement `code` gives way to `without` when this is off."""

    name: str
    file: str
    code: str
    without: str


COUNT_AS_WRITE = """notices.extend(
    self.renewals.write(trip, Leader::of(self.last_zxid)).map(|it| Notice::Renewed(self.epoch, it)))"""

LEAD_ONLY_FIRST = "if value.is_none() { known.begin_lead(&node.name) }"

SAFEGUARDS = [
    Safeguard("xid", "zk/connection.rs", "history.last_xid", "0"),
    Safeguard(
        "zxid",
        "zk/connection.rs",
        "self.session.as_ref().map_or(0, |_| self.last_zxid)",
        "0",
    ),
    Safeguard("late-handshake", "zk/renewal.rs", "self.proof.is_in_doubt = true", "()"),
    Safeguard(
        "stale-value",
        "recipe/queue/lock.rs",
        "known.begin_lead(&node.name)",
        LEAD_ONLY_FIRST,
    ),
    # The steps of the proof in zk/renewal.rs.
    Safeguard(
        "heartbeat-sent",
        "zk/renewal.rs",
        "self.proof.heard = beat",
        "self.proof.heard = reported",
    ),
    Safeguard(
        "wait-for-ping",
        "zk/renewal.rs",
        "noted + self.ping_interval <= trip.sent",
        "true",
    ),
    Safeguard(
        "wait-for-report",
        "zk/renewal.rs",
        "self.reported.push_back((beat, trip.answered))",
        "self.proof.heard = beat",
    ),
    Safeguard(
        "commit",
        "zk/connection.rs",
        "needs_write || self.stage != Stage::Live",
        "self.stage != Stage::Live",
    ),
    Safeguard(
        "commit", "zk/connection.rs", "self.renewals.round_trip(trip)", COUNT_AS_WRITE
    ),
]


def switched(safeguard: Safeguard) -> str:
    is_off = f'crate::is_off("{safeguard.name}")'
    return f"(if {is_off} {{ {safeguard.without} }} else {{ {safeguard.code} }})"


def build() -> Path:
    copy = WORK / "project"
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns("target", ".git"))
    for safeguard in SAFEGUARDS:
        file = copy / "src" / safeguard.file
        source = file.read_text()
        if source.count(safeguard.code) != 1:
            sys.exit(
                f"{safeguard.name}: {safeguard.file} must have exactly one `{safeguard.code}`"
            )
        file.write_text(source.replace(safeguard.code, switched(safeguard)))
    with (copy / "src" / "lib.rs").open("a") as lib:
        lib.write("""
            fn is_off(name: &str) -> bool {
                static OFF: std::sync::OnceLock<String> = std::sync::OnceLock::new();
                OFF.get_or_init(|| std::env::var("SAFEGUARD_OFF").unwrap()) == name
            }
        """)
    command = [
        "cargo",
        "test",
        "--package=model",
        "--no-run",
        "--message-format=json-render-diagnostics",
    ]
    environment = {
        **os.environ,
        "CARGO_TARGET_DIR": str(WORK / "target"),
        "RUSTFLAGS": "-Awarnings",
    }
    output = subprocess.run(
        command, cwd=copy, env=environment, check=True, stdout=subprocess.PIPE
    )
    messages = map(json.loads, output.stdout.splitlines())
    return next(Path(it["executable"]) for it in messages if it.get("executable"))


def is_found(simulation: Path, name: str) -> bool:
    environment = {**os.environ, "SAFEGUARD_OFF": name, "RUST_BACKTRACE": "0"}
    command = [simulation, "keep_the_contract"]
    output = subprocess.run(
        command, env=environment, capture_output=True, text=True, check=False
    )
    findings = re.findall(
        r"VIOLATION (.*)\nreplay with: MODEL_SEEDS=(\d+)", output.stdout
    )
    if not findings:
        print(f"{name}: NOT FOUND", flush=True)
        return False
    violation, seed = min(findings, key=lambda it: int(it[1]))
    print(f"{name}: seed {seed}: {violation}", flush=True)
    return True


def main() -> None:
    simulation = build()
    names = sys.argv[1:] or dict.fromkeys(safeguard.name for safeguard in SAFEGUARDS)
    results = [is_found(simulation, name) for name in names]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
