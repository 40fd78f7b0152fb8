//! A stored value's version comes round to -1, which in a request means "any version".

use zklock::ZkMutex;
use zklock::testing::{FaultProxy, Outage};

use super::WORN;
use crate::common::PATIENCE;
use crate::stage::{LONG, VICTIM, connect, each};

pub const STARTS: [i32; 3] = [i32::MAX, -2, -1];
const MULTI: i32 = 14;

#[test]
fn a_write_whose_reply_is_lost_counts_once_at_any_version() {
    each(STARTS, |start| {
        let path = format!("/version{start}");
        let value = format!("{path}/_value");
        let version = || WORN.observer.stat(&value).unwrap().version;
        assert_eq!(version(), start);
        let proxy = FaultProxy::start(WORN.server.address()).unwrap();
        let client = connect(proxy.address(), LONG, VICTIM);
        let counter = ZkMutex::stored(&client, &path, 0u32).unwrap();

        let mut guard = counter.lock().unwrap();
        *guard += 1;
        let trap = proxy.lose_reply(Outage::Reset, |request| {
            request.opcode() == MULTI && request.contains("_value")
        });
        guard.unlock().unwrap();
        assert!(trap.wait(PATIENCE));
        assert_eq!(version(), start.wrapping_add(1));

        *counter.lock().unwrap() += 1;
        assert_eq!(WORN.observer.data(&value).unwrap(), b"2");
    });
}
