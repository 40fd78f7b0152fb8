//! A server that talks nonsense gets errors: no panic on any thread, no hang and no grant.

mod mock;

use std::time::Duration;
use std::{panic, process};

use mock::{Answer, Mock, frame, grant, ints, reply};
use zklock::{Client, Result, Wait, ZkOnceLock};

use crate::common::{self, Child};
use crate::stage::{Kind, PROMPT, SHORT, Task, each};

const TIMEOUT: Duration = Duration::from_secs(1);
const EVENT: i32 = -1;

/// Runs `test` in a process of its own, which a panic on one of the client's threads ends.
fn without_any_panic(test: fn()) {
    if common::parent().is_none() {
        return Child::spawn("client", &[]).finish();
    }
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::exit(1);
    }));
    test();
}

fn connect(mock: &Mock, patience: Duration) -> Result<Client> {
    let builder = Client::builder(&mock.address).session_timeout(SHORT);
    builder.connection_timeout(patience).connect()
}

/// A named case, whose name is all that a failure prints.
struct Case<T>(&'static str, T);

impl<T> std::fmt::Debug for Case<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0)
    }
}

#[test]
fn a_malformed_handshake_fails_the_connect() {
    without_any_panic(|| {
        let password = |length| frame(&ints(&[0, 4000, 0, 1, length]));
        let cases = [
            Case("another protocol", b"HTTP/1.1 400 No\r\n\r\n".to_vec()),
            Case("empty", frame(&[])),
            Case("negative length", ints(&[-5])),
            Case("huge length", ints(&[i32::MAX])),
            Case("short", frame(&ints(&[0, 4000]))),
            Case("unfinished", grant(4000)[..20].to_vec()),
            Case("zero timeout", grant(0)),
            Case("negative timeout", grant(i32::MIN)),
            Case("huge password", password(i32::MAX)),
            Case("missing password", password(16)),
        ];
        each(cases, |Case(_, handshake)| {
            let mock = Mock::start(handshake, |_| Vec::new());
            let connecting = Task::spawn(move || connect(&mock, TIMEOUT).map(drop));
            connecting.join_within(PROMPT).unwrap_err();
        });
    });
}

fn event(kind: i32, state: i32, path: &[u8]) -> Vec<u8> {
    reply(EVENT, 0, &[ints(&[kind, state]), frame(path)].concat())
}

fn noise(xid: i32) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(xid as u64);
    let length = random.usize(..200);
    (0..length).map(|_| random.u8(..)).collect()
}

const ANSWERS: [Case<Answer>; 21] = [
    Case("empty frame", |_| frame(&[])),
    Case("negative length", |_| ints(&[-5])),
    Case("huge length", |_| ints(&[i32::MAX])),
    Case("half a header", |xid| frame(&ints(&[xid, 0]))),
    Case("unfinished", |xid| reply(xid, 0, &[0; 80])[..30].to_vec()),
    Case("wrong xid", |xid| reply(xid.wrapping_add(1000), 0, &[])),
    Case("twice", |xid| reply(xid, -101, &[]).repeat(2)),
    Case("unknown error", |xid| reply(xid, -9999, &[])),
    Case("positive error", |xid| reply(xid, 1, &[])),
    Case("never a node", |xid| reply(xid, -101, &[])),
    Case("always a node", |xid| reply(xid, -110, &[])),
    Case("no body", |xid| reply(xid, 0, &[])),
    Case("huge count", |xid| reply(xid, 0, &ints(&[i32::MAX]))),
    Case("negative count", |xid| reply(xid, 0, &ints(&[-7; 20]))),
    Case("zeros", |xid| reply(xid, 0, &[0; 80])),
    Case("not UTF-8", |xid| {
        reply(xid, 0, &frame(&[255; 9]).repeat(9))
    }),
    Case("noise as body", |xid| reply(xid, 0, &noise(xid))),
    Case("noise", noise),
    Case("empty event", |_| reply(EVENT, 0, &[])),
    Case("unknown event", |_| event(99, 99, b"/lock")),
    Case("event without a path", |_| event(2, 3, &[255])),
];

#[test]
fn malformed_replies_fail_the_call_and_the_client_still_closes() {
    without_any_panic(|| {
        each(ANSWERS, |Case(_, answer)| {
            let mock = Mock::start(grant(SHORT.as_millis() as i32), answer);
            let client = connect(&mock, common::PATIENCE).unwrap();
            let user = client.clone();
            each([Kind::Stored, Kind::Read, Kind::Permit], move |kind| {
                let lock = kind.open(&user, "/lock");
                let call = Task::spawn(move || lock.acquire(Wait::timeout(TIMEOUT)).is_ok());
                assert!(!call.join_within(PROMPT), "granted");
            });
            let once = ZkOnceLock::<u32>::new(&client, "/once").unwrap();
            let reading = Task::spawn(move || once.get().is_ok_and(|value| value.is_some()));
            common::eventually("the mock is asked", || mock.answered() > 0);
            Task::spawn(move || client.close()).join_within(PROMPT);
            assert!(!reading.join_within(PROMPT), "read a value");
        });
    });
}
