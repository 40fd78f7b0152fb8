//! A program that asks for `state_changes()` again and again. It measures its own memory, so it runs
//! in a process of its own.

use std::fs;

use zklock::{Client, State};

use crate::common::{self, Child, server};

fn resident_kilobytes() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|it| it.strip_prefix("VmRSS:"));
    let number = line.unwrap().trim_end_matches("kB");
    number.trim().parse().unwrap()
}

#[test]
fn dropped_receivers_do_not_pile_up_and_live_ones_stay() {
    let Some(parent) = common::parent() else {
        return Child::spawn("listener", &[server().address()]).finish();
    };
    let client = Client::builder(&parent.args[0]).session_timeout(common::PATIENCE);
    let client = client
        .connection_timeout(common::PATIENCE)
        .connect()
        .unwrap();
    let churn = || (0..50_000).for_each(|_| drop(client.state_changes()));

    let before = resident_kilobytes();
    let early = client.state_changes();
    churn();
    let late = client.state_changes();
    churn();
    // Kept, they would take 70 MB.
    assert!(resident_kilobytes() < before + 10_000);

    client.close();
    assert_eq!(Vec::from_iter(early), [State::Closed]);
    let mut heard = Vec::from_iter(late);
    heard.dedup();
    assert_eq!(heard, [State::Connected, State::Closed]);
}
