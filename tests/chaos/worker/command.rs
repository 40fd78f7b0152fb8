//! A worker that runs `zklock run`, on a lock that the other workers take through the library.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use std::{env, thread};

use checker::{Event, Failure, Limit, What};
use fastrand::Rng;

use super::call::{Call, PLAIN, POLL, polls};
use super::extras::DOOR;
use super::{Brief, LINGERING, Order, json, next_order};
use crate::common::Parent;
use crate::history::Journal;
use crate::plan::SESSION_TIMEOUT;
use crate::stalls::{Extent, TOO_SLOW};

/// Says its token, and then echoes each line until its input ends.
const SCRIPT: &str = "echo $ZKLOCK_TOKEN; exec cat";
const UNAVAILABLE: i32 = 69;
const LOST: i32 = 75;

pub fn serve(parent: &Parent, brief: &Brief, journal: &Journal) {
    let is_stopping = AtomicBool::new(false);
    thread::scope(|scope| {
        let mut runner = Some(scope.spawn(|| {
            let mut rng = Rng::with_seed(brief.seed);
            while !is_stopping.load(SeqCst) {
                run_once(parent, brief, journal, &mut rng);
                thread::sleep(Duration::from_millis(rng.u64(..1000)));
            }
        }));
        loop {
            let order = next_order(parent);
            if let Some(runner) = runner.take_if(|_| matches!(order, Order::Stop)) {
                is_stopping.store(true, SeqCst);
                // Its panic is in the history already.
                let _ = runner.join();
            }
            parent.say(json(&order));
        }
    });
}

/// The command's life stands for the lease: it must be dead before a rival enters.
fn run_once(parent: &Parent, brief: &Brief, journal: &Journal, rng: &mut Rng) {
    // Starting and connecting come before the lock, so this is only a part.
    let call = Call::begin(journal, DOOR, PLAIN, Limit::Part);
    journal.note(What::Connected);
    let mut program = Command::new(env!("CARGO_BIN_EXE_zklock"))
        .args(["run", DOOR, "--", "sh", "-c", SCRIPT])
        .env_clear()
        .env("PATH", env::var_os("PATH").unwrap())
        .env("ZK_CONNECT", &brief.servers)
        .env("ZK_SESSION_TIMEOUT", format!("{SESSION_TIMEOUT:?}"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut input = program.stdin.take().unwrap();
    let mut lines = BufReader::new(program.stdout.take().unwrap())
        .lines()
        .map_while(Result::ok);
    if let Some(token) = lines.next() {
        let token = token.parse().unwrap();
        journal.note(What::Granted {
            call: call.id,
            token,
        });
        let polls = (0..4).map(|_| polls(rng)).max().unwrap();
        if polls > 1 {
            parent.say(LINGERING);
        }
        for _ in 0..=polls {
            call.prove(|| input.write_all(b"\n").is_ok() && lines.next().is_some());
            thread::sleep(POLL);
        }
    }
    drop(input);
    let output = program.wait_with_output().unwrap();
    call.end_with(match output.status.code() {
        Some(0) => Ok(false),
        Some(LOST) => Err(Failure::Lost),
        Some(UNAVAILABLE) => Err(Failure::Unavailable),
        _ => Err(Failure::Other(format!("{output:?}"))),
    });
}

/// A `zklock` that does not get to run cannot stop its command. So a command that was alive during a
/// stall of the machine proves nothing by that.
pub fn excuse_stalled_commands(events: &mut Vec<Event>) {
    let stalls = Vec::from_iter(
        events
            .iter()
            .filter_map(Extent::of)
            .filter(|it| it.is_measured),
    );
    let mut commands = BTreeSet::new();
    events.retain(|event| match &event.what {
        What::Began {
            call,
            path,
            limit: Limit::Part,
            ..
        } if path == DOOR => {
            commands.insert(*call);
            true
        }
        What::Held { call } if commands.contains(call) => {
            !stalls.iter().any(|it| it.is_near(event, TOO_SLOW))
        }
        _ => true,
    });
}
