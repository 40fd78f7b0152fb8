//! The manual's way to repeat a write whose outcome is unknown.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use zklock::testing::{FaultProxy, Outage};
use zklock::{Client, ErrorKind, Stored, Wait, ZkMutex};

use crate::common::{PATIENCE, eventually, proxy, unique_path};
use crate::support::*;

#[derive(Default, Deserialize, Serialize)]
struct Account {
    balance: i64,
    requests: VecDeque<u64>,
}

/// After any error, call this again with the same `request`. It debits at most once.
fn debit(lock: &ZkMutex<Account, Stored>, request: u64, amount: i64) -> zklock::Result<()> {
    lock.update(Wait::forever(), |account| {
        if !account.requests.contains(&request) {
            account.balance -= amount;
            account.requests.push_front(request);
            account.requests.truncate(1000);
        }
        Ok(())
    })
}

const REQUEST: u64 = 777_777_777;

/// The same account through a proxy, with a lease that soon ends in an outage, and directly.
fn accounts(proxy: &FaultProxy) -> [ZkMutex<Account, Stored>; 2] {
    let builder = Client::builder(proxy.address()).session_timeout(Duration::from_secs(6));
    let victim = builder.connection_timeout(PATIENCE).connect().unwrap();
    let path = unique_path("requests");
    [victim, client()].map(|it| ZkMutex::stored(&it, &path, Account::default()).unwrap())
}

#[test]
fn the_manual_shows_this_code() {
    let manual = include_str!("../../docs/values.md");
    let mut blocks = manual.split("```");
    let block = blocks.find(|block| block.contains("fn debit")).unwrap();
    let (_imports, example) = block.split_once("\n\n").unwrap();
    assert!(include_str!("request_ids.rs").contains(example));
}

#[test]
fn a_repeated_debit_counts_once_whether_its_request_or_its_reply_was_lost() {
    in_parallel(2, |case| {
        let (proxy, has_landed) = (proxy(), case == 0);
        let [ours, theirs] = accounts(&proxy);
        let is_write = |request: &zklock::testing::Request| request.contains(&REQUEST.to_string());
        let trap = if has_landed {
            proxy.lose_reply(Outage::Cut, is_write)
        } else {
            proxy.lose_request(Outage::Cut, is_write)
        };
        fails(debit(&ours, REQUEST, 100), ErrorKind::UnknownOutcome);
        assert!(trap.wait(PATIENCE));
        assert_eq!(theirs.peek().unwrap().balance == -100, has_landed);

        debit(&theirs, 1, 5).unwrap();
        proxy.heal();
        eventually("the repeat succeeds", || debit(&ours, REQUEST, 100).is_ok());
        assert_eq!(theirs.peek().unwrap().balance, -105);
    });
}
