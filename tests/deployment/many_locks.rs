//! After a reconnect, a client with many locks searches for orphans in replies that stay small.

use crate::common::{eventually, observer};
use crate::stage::*;

const LOCKS: usize = 200;
const LARGEST_REPLY: usize = 16 << 10;

#[test]
fn an_orphan_is_found_among_many_locks_without_a_large_reply() {
    let (tap, root) = (tap(), directory("many"));
    let client = connect(&tap.address, LONG);
    // Together, the paths of these nodes take about 70 kB.
    let path = |number| format!("{root}/{number}-{}", "x".repeat(250));
    let locks = Vec::from_iter((0..LOCKS).map(|number| mutex(&client, &path(number))));
    let guards = Vec::from_iter(locks.iter().map(|lock| lock.lock().unwrap()));

    // No node that the client still knows of has a path that begins like this one.
    let orphaned = format!("{root}/orphaned");
    observer().create(&orphaned, b"");
    let lock = mutex(&client, &orphaned);
    // The client learns that the directory exists, so that its next create comes alone.
    lock.lock().unwrap().unlock().unwrap();
    tap.treat_once(Treatment::Withhold, |request| {
        request.contains("/orphaned/")
    });
    lock.lock().unwrap().unlock().unwrap();
    tap.send_withheld();
    eventually("the orphan is made and deleted", || {
        // Each create and each delete counts: two for each hold, and two for the orphan.
        observer().stat(&orphaned).unwrap().cversion == 6
    });

    let counts = tap.counts();
    assert!(counts.largest_reply <= LARGEST_REPLY, "{counts:?}");
    assert_eq!(counts.new_sessions, 1);
    for guard in guards {
        guard.unlock().unwrap();
    }
}
