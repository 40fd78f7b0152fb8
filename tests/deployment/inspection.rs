//! What operators see: the list of contenders, the server's audit log, and warnings.

use std::fs;

use log::{Level, LevelFilter};
use zklock::testing::Server;
use zklock::{Client, ZkCondvar, ZkMutex, ZkOnceLock, ZkSemaphore};
use zookeeper::CreateMode;

use crate::common::{self, Child, Observer, eventually, logs, server, unique_path};
use crate::stage::*;

/// Takes Curator's steps towards a permit: it joins the queue, makes its permit's node whether or
/// not there is room, and leaves the queue only once there is.
fn curator_asks_for_a_permit(path: &str, identity: &str, gets_it: bool) -> Observer {
    let curator = Observer::connect(server().address());
    let create = |directory: &str, marker: &str| {
        let prefix = format!("{path}/{directory}/_c_{}-{marker}-", uuid::Uuid::new_v4());
        let mode = CreateMode::EphemeralSequential;
        curator.create_as(&prefix, identity.as_bytes(), mode)
    };
    let place = create("locks", "lock");
    create("leases", "lease");
    if gets_it {
        curator.delete(&place);
    }
    curator
}

#[track_caller]
fn assert_one_holds_and_one_waits(client: &Client, path: &str) {
    let contenders = client.contenders(path).unwrap();
    let seen: Vec<_> = (contenders.iter().map(|c| (&*c.identity, c.is_holder))).collect();
    assert_eq!(seen, [("holder", true), ("waiter", false)]);
}

#[test]
fn a_curator_contender_that_waits_for_our_permit_is_no_holder() {
    let path = unique_path("curator");
    let holder = builder(server().address(), LONG).identity("holder");
    let holder = holder.connect().unwrap();
    let semaphore = ZkSemaphore::new(&holder, &path, 1).unwrap();
    let _permit = semaphore.acquire().unwrap();
    let _waiter = curator_asks_for_a_permit(&path, "waiter", false);
    assert_one_holds_and_one_waits(&holder, &path);
}

#[test]
fn a_curator_contender_that_waits_for_curators_permit_is_no_holder() {
    let path = unique_path("curator");
    let _holder = curator_asks_for_a_permit(&path, "holder", true);
    let _waiter = curator_asks_for_a_permit(&path, "waiter", false);
    assert_one_holds_and_one_waits(&client(), &path);
}

#[test]
fn notifying_and_looking_put_no_failure_in_the_audit_log() {
    let server = Server::builder().jvm_flag("-Dzookeeper.audit.enable=true");
    let server = server.start().unwrap();
    let observer = Observer::connect(server.address());
    let audited = builder(server.address(), LONG).digest_auth("audited", "secret");
    let (audited, other) = (audited.connect().unwrap(), connect(server.address(), LONG));

    let condvar = ZkCondvar::new(&audited, "/condvar").unwrap();
    for notify in [ZkCondvar::notify_one, ZkCondvar::notify_all] {
        notify(&condvar).unwrap();
        let lock = ZkMutex::stored(&other, "/mutex", 0).unwrap();
        let theirs = ZkCondvar::new(&other, "/condvar").unwrap();
        let waiter = Task::spawn(move || theirs.wait(lock.lock().unwrap()).map(drop));
        eventually("it waits", || observer.queue("/condvar").len() == 1);
        audited.contenders("/mutex").unwrap();
        notify(&condvar).unwrap();
        waiter.join().unwrap();
        eventually("it has left", || observer.children("/condvar").is_empty());
    }
    assert_eq!(audited.contenders("/nothing").unwrap(), []);
    let once = ZkOnceLock::<u32>::new(&audited, "/once").unwrap();
    assert_eq!(once.get().unwrap(), None);

    // One failure on purpose shows that the log works, and that it has been written this far.
    let password = b"control:secret".to_vec();
    observer.raw().add_auth("digest", password).unwrap();
    assert!(!observer.delete("/nothing"));
    let failures_of = |user: &str| {
        let log = fs::read_to_string(server.data_dir().with_file_name("server.log")).unwrap();
        let lines = log.lines().filter(|line| line.contains("result=failure"));
        lines.filter(|line| line.contains(user)).count()
    };
    eventually("the control is logged", || failures_of("control") == 1);
    assert_eq!(failures_of("audited"), 0);
}

#[test]
fn a_server_without_the_zookeeper_node_gets_one_warning() {
    let Some(parent) = common::parent() else {
        return Child::spawn("client", &[server().address()]).finish();
    };
    logs::capture(LevelFilter::Warn);
    let use_for_a_while = |client: Client| {
        let lock = mutex(&client, &unique_path("keeper"));
        assert_outlasts(&lock.lock().unwrap().lease(), SHORT);
    };
    use_for_a_while(connect(&parent.args[0], SHORT));
    assert_eq!(logs::containing("/zookeeper").len(), 0);

    let tap = Tap::start(&parent.args[0]);
    tap.treat(|request| match request.find("/zookeeper") {
        Some(at) => {
            let mut elsewhere = request.clone();
            elsewhere.0[at + 1] = b'n';
            Treatment::Replace(elsewhere)
        }
        None => Treatment::Pass,
    });
    let client = connect(&tap.address, SHORT);
    let warnings = || logs::containing("/zookeeper");
    let warned = Task::spawn(move || eventually("a warning", || !warnings().is_empty()));
    warned.join_within(PROMPT);
    use_for_a_while(client);
    let [warning] = &warnings()[..] else {
        panic!("{:?}", warnings());
    };
    assert_eq!(warning.level, Level::Warn);
    assert!(warning.text.contains("ClickHouse"), "{warning:?}");
}
