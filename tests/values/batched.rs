//! Within one slice, a holder starts from what the last one left in memory. So whatever a holder
//! gives up must be gone from there too.

use std::time::Duration;

use zklock::{Error, Result, Stored, ZkMultiLock, ZkMutex, ZkMutexGuard};

use crate::common::unique_path;
use crate::support::*;

/// A counter whose slice outlasts the test.
fn counter(client: &zklock::Client, path: &str) -> ZkMutex<u32, Stored> {
    let counter = ZkMutex::stored(client, path, 0).unwrap();
    counter.batched(Duration::from_secs(600))
}

fn add(counter: &ZkMutex<u32, Stored>, amount: u32) -> u32 {
    let sum = counter.update(patiently(), |value| -> Result<u32> {
        *value += amount;
        Ok(*value)
    });
    sum.unwrap()
}

#[test]
fn each_update_in_a_slice_is_durable_and_what_is_given_up_is_not_passed_on() {
    let path = unique_path("batched");
    let counter = counter(&client(), &path);
    assert_eq!(add(&counter, 1), 1);
    assert_eq!(counter.peek().unwrap(), 1);
    let node = nodes(&path);

    let failed = counter.update(patiently(), |value| {
        *value += 100;
        Err::<(), Option<Error>>(None)
    });
    assert!(failed.unwrap_err().is_none());
    let mut guard = counter.lock().unwrap();
    *guard += 10;
    ZkMutexGuard::save(&mut guard).unwrap();
    assert_eq!(stored_text(&path).unwrap(), "11");
    *guard += 100;
    ZkMutexGuard::discard(guard).unwrap();

    assert_eq!(add(&counter, 1), 12);
    assert_eq!(stored_text(&path).unwrap(), "12");
    assert_eq!(nodes(&path), node, "all of this was one grant");
}

#[test]
fn multi_updates_and_single_ones_share_a_slice() {
    let (client, root) = (client(), unique_path("batched"));
    let [a, b] = ["a", "b"].map(|name| counter(&client, &format!("{root}/{name}")));
    let both = ZkMultiLock::new((&a, &b)).unwrap();
    in_parallel(4, |thread| {
        for round in 0..20 {
            if thread % 2 == 0 {
                add(&a, 1);
                continue;
            }
            let outcome = both.update(patiently(), |(a, b)| {
                **a += 100;
                **b += 1;
                if round % 2 == 0 { Ok(()) } else { Err(None) }
            });
            assert!(
                matches!(outcome, Ok(()) | Err(None::<Error>)),
                "{outcome:?}"
            );
        }
    });
    assert_eq!((a.peek().unwrap(), b.peek().unwrap()), (2040, 20));
}
