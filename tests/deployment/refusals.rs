//! An error names the reason for which the server refused.

use zklock::testing::{FaultProxy, Server};
use zklock::{ErrorKind, Wait, ZkBarrier, ZkMutex};

use crate::common::Observer;
use crate::stage::*;

/// ZooKeeper's error codes, each with words of which its message must have one.
const FINAL: [(i32, &[&str]); 12] = [
    (-1, &["system", "internal"]),
    (-2, &["inconsisten"]),
    (-3, &["inconsisten"]),
    (-5, &["marshal", "decode", "parse", "could not read"]),
    (-6, &["support", "implement"]),
    (-8, &["argument"]),
    (-102, &["permission"]),
    (-108, &["ephemeral"]),
    (-114, &["acl"]),
    (-120, &["local session"]),
    (-125, &["quota"]),
    (-999, &["-999"]),
];

/// These speak of the connection or the session, so another try may succeed instead.
const PASSING: [(i32, &[&str]); 7] = [
    (-4, &["connection"]),
    (-7, &["time"]),
    (-115, &["authenticat", "credentials"]),
    (-118, &["moved"]),
    (-119, &["read-only"]),
    (-122, &["time"]),
    (-124, &["sasl", "authenticat"]),
];

/// Has the create of one `lock` refused. Returns whether the call failed.
fn refuse_a_create((code, words): (i32, &[&str])) -> bool {
    let (tap, path) = (tap(), directory("code"));
    let lock = mutex(&connect(&tap.address, LONG), &path);
    tap.treat_once(Treatment::Refuse(code), |r| r.contains("-lock-"));
    let error = lock.lock_with(patiently()).err();
    if let Some(error) = &error {
        assert!(
            mentions(error, words) && mentions(error, &[&path]),
            "{error}"
        );
        assert_eq!(mentions(error, &["quota"]), code == -125, "{error}");
    }
    drop(lock.try_lock_for(PROMPT).unwrap());
    assert_eq!(tap.counts().treated, 1);
    error.is_some()
}

#[test]
fn each_final_refusal_is_named() {
    each(FINAL, |case| assert!(refuse_a_create(case)));
}

#[test]
fn each_passing_refusal_is_named_or_overcome() {
    each(PASSING, refuse_a_create);
}

#[test]
fn a_used_up_quota_is_named() {
    let server = Server::builder().jvm_flag("-Dzookeeper.enforceQuota=true");
    let server = server.start().unwrap();
    let observer = Observer::connect(server.address());
    for (path, limit) in [
        ("/few", "countHardLimit=1"),
        ("/small", "byteHardLimit=500"),
    ] {
        observer.create(path, b"");
        let quota = format!("/zookeeper/quota{path}");
        let limits = format!("count=-1,bytes=-1=;{limit}");
        observer.create(&format!("{quota}/zookeeper_limits"), limits.as_bytes());
        observer.create(&format!("{quota}/zookeeper_stats"), b"count=0,bytes=0");
    }
    let client = connect(server.address(), LONG);
    let text = ZkMutex::stored(&client, "/small", String::new()).unwrap();
    let mut guard = text.lock().unwrap();
    *guard = "x".repeat(1000);
    for error in [guard.unlock(), mutex(&client, "/few").lock().map(drop)].map(error_of) {
        assert!(mentions(&error, &["quota"]), "{error}");
        assert!(!mentions(&error, &["older"]), "{error}");
        assert_ne!(error.kind(), ErrorKind::UnknownOutcome);
    }
}

const SIZE: [&str; 3] = ["large", "size", "maxbuffer"];

/// It hangs up on a request of over 32 KiB, without a word.
fn server_with_a_small_buffer() -> Server {
    let server = Server::builder().jvm_flag("-Djute.maxbuffer=32768");
    server.start().unwrap()
}

#[test]
fn a_value_that_is_too_large_for_this_server_is_named_and_costs_no_other_lock() {
    let server = server_with_a_small_buffer();
    let proxy = FaultProxy::start(server.address()).unwrap();
    let client = connect(proxy.address(), 2 * SHORT);
    let bystander = mutex(&client, "/bystander");
    let bystander = bystander.lock().unwrap();
    let text = ZkMutex::stored(&client, "/text", String::new()).unwrap();
    let mut guard = text.lock().unwrap();
    *guard = "x".repeat(50_000);

    let error = error_of(guard.unlock());
    assert!(mentions(&error, &SIZE), "{error}");
    assert_eq!(*text.try_lock_for(PROMPT).unwrap(), "");
    assert!(bystander.lease().is_held());
    assert!(proxy.connections() <= 10, "{}", proxy.connections());
}

#[test]
fn a_barrier_that_is_too_large_for_this_server_is_named_and_costs_no_other_lock() {
    const PARTIES: usize = 12;
    let server = server_with_a_small_buffer();
    let client = connect(server.address(), 2 * SHORT);
    let bystander = mutex(&client, "/bystander");
    let bystander = bystander.lock().unwrap();
    let barrier = ZkBarrier::new(&client, &format!("/{}", "b".repeat(3000)), PARTIES).unwrap();

    let parties = together(PARTIES, move |_| barrier.wait_with(Wait::timeout(PROMPT)));
    let errors: Vec<_> = parties.join().into_iter().map(error_of).collect();
    let kinds: Vec<_> = errors.iter().map(|error| error.kind()).collect();
    assert!(errors.iter().any(|e| mentions(e, &SIZE)), "{kinds:?}");
    assert!(bystander.lease().is_held());
}
