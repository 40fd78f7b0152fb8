//! Some refusals are sent ahead of the replies to earlier requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crossbeam_channel::unbounded;
use zklock::ErrorKind;
use zklock::testing::Server;
use zookeeper::{Acl, CreateMode};

use crate::common::{Observer, PATIENCE, eventually};
use crate::stage::*;

const GET_DATA: i32 = 4;
const GET_EPHEMERALS: i32 = 103;
const UNIMPLEMENTED: i32 = -6;

#[test]
fn an_eager_refusal_by_an_acl_costs_no_reconnect() {
    let builder = Server::builder().jvm_flag("-Dzookeeper.enableEagerACLCheck=true");
    let cluster = builder.setting("syncLimit", "300").start_cluster().unwrap();
    let follower = (cluster.leader().unwrap() + 1) % 3;
    let observer = Observer::of_member(cluster.server(follower));
    observer.create("/open", b"");
    let (raw, read_only) = (observer.raw(), Acl::read_unsafe().clone());
    raw.create("/shut", vec![], read_only, CreateMode::Persistent)
        .unwrap();
    drop(observer);
    let tap = Tap::start(cluster.server(follower).address());
    let client = connect(&tap.address, LONG);
    let start = |path: &'static str| {
        let (lock, (sender, sent)) = (mutex(&client, path), unbounded());
        tap.treat(move |request| {
            if request.contains(path) {
                let _ = sender.send(());
            }
            Treatment::Pass
        });
        let call = Task::spawn(move || lock.lock_with(patiently()).map(drop));
        sent.recv_timeout(PATIENCE).unwrap();
        call
    };

    // The first create waits for the leader. The follower refuses the second by itself.
    cluster.isolate(follower);
    let allowed = start("/open");
    let replied = tap.counts().reply_bytes;
    let forbidden = start("/shut");
    eventually("the refusal comes", || tap.counts().reply_bytes > replied);
    cluster.heal();

    allowed.join().unwrap();
    let error = error_of(forbidden.join());
    assert_eq!(error.kind(), ErrorKind::PermissionDenied);
    assert_eq!(tap.counts().connections, 1);
}

/// ZooKeeper 3.5 refuses an operation that it does not know at once, and hangs up.
#[test]
fn a_server_that_cannot_list_a_sessions_nodes_is_asked_only_once() {
    let (tap, path) = (tap(), directory("old-server"));
    let lock = mutex(&connect(&tap.address, LONG), &path);
    let (sender, watches) = unbounded();
    let asked = Arc::new(AtomicUsize::new(0));
    let times = Arc::clone(&asked);
    let mut is_watched = false;
    tap.treat(move |request| match request.opcode() {
        GET_EPHEMERALS => {
            times.fetch_add(1, SeqCst);
            Treatment::Reject(UNIMPLEMENTED)
        }
        // The watch that is set again after the reconnect is the request to be overtaken.
        GET_DATA if is_watched && times.load(SeqCst) == 0 => Treatment::Swallow,
        GET_DATA => {
            is_watched = true;
            let _ = sender.send(());
            Treatment::Pass
        }
        _ => Treatment::Pass,
    });
    let guard = lock.lock().unwrap();
    watches.recv_timeout(PATIENCE).unwrap();

    tap.reset();
    watches.recv_timeout(PATIENCE).unwrap();
    assert_outlasts(&guard.lease(), GLANCE);
    guard.unlock().unwrap();
    let counts = tap.counts();
    assert_eq!(counts.treated, 2, "one read and one refusal");
    assert_eq!((asked.load(SeqCst), counts.connections), (1, 3));
}
