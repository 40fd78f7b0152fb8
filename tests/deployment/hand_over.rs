//! A holder hands its value to the next thread of its client, and its node may outlast that thread's.

use std::sync::Arc;
use std::time::Duration;

use zklock::{Error, ErrorKind, Wait, ZkRwLock};

use crate::common::{eventually, observer};
use crate::stage::*;

const DELETE: i32 = 2;
const THROTTLED: i32 = -127;

/// Returns false if the first holder was too slow between its write and its release to hand over.
fn write_twice_while_the_first_node_stays() -> bool {
    let (tap, path) = (tap(), directory("hand-over"));
    let client = connect(&tap.address, LONG);
    let stock = Arc::new(ZkRwLock::stored(&client, &path, 0).unwrap());
    tap.treat(|request| {
        if request.opcode() == DELETE && request.contains("__WRIT__0000000000") {
            return Treatment::Refuse(THROTTLED);
        }
        Treatment::Pass
    });
    let first = Arc::clone(&stock);
    let first = Task::spawn(move || *first.write().unwrap() = 1);
    eventually("the delete is throttled", || tap.counts().treated > 0);

    let second = stock.update(Wait::timeout(Duration::from_secs(1)), |count| {
        *count += 1;
        Ok::<_, Error>(())
    });
    if let Err(error) = second {
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        tap.treat(|_| Treatment::Pass);
        first.join();
        return false;
    }
    assert_eq!(observer().queue(&path).len(), 1);

    // The first node is again the nearest in the way. If the calls wait for it, it must go.
    let third = Task::spawn(move || {
        assert_eq!(*stock.read().unwrap(), 2);
        let mut count = stock.write().unwrap();
        *count += 1;
        count.unlock().unwrap();
    });
    third.ends_within(GLANCE);
    tap.treat(|_| Treatment::Pass);
    third.join();
    first.join();
    assert_eq!(observer().data(&format!("{path}/_value")).unwrap(), b"3");
    true
}

#[test]
fn a_value_is_not_taken_from_a_sibling_that_another_has_followed() {
    eventually("a hand-over", write_twice_while_the_first_node_stays);
}
