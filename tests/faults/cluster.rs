//! Three servers restart, lose each other and lose their quorum.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};

use parking_lot::{Mutex, MutexGuard};
use zklock::testing::Cluster;
use zklock::{Client, ErrorKind, Result, Wait, ZkMutex, ZkOnceLock};

use crate::common::{eventually, unique_path};
use crate::stage::{
    GLANCE, Held, Kind, LONG, Lock, SHORT, Task, VICTIM, connect, failure, open_all,
};

type Shared = LazyLock<Mutex<Cluster>>;

// Two, because starting a cluster is dear but so is waiting for one.
static RESTARTED: Shared = LazyLock::new(|| Mutex::new(Cluster::start().unwrap()));
static PARTITIONED: Shared = LazyLock::new(|| Mutex::new(Cluster::start().unwrap()));

fn whole(shared: &'static Shared) -> MutexGuard<'static, Cluster> {
    let cluster = shared.lock();
    cluster.heal();
    for index in 0..3 {
        let status = || cluster.server(index).command("srvr");
        if status().is_err() {
            cluster.restart(index).unwrap();
        }
    }
    let serves = |i| (cluster.server(i).command("srvr")).is_ok_and(|text| text.contains("Mode:"));
    eventually("all three serve", || (0..3).all(serves));
    cluster
}

fn follow_all(rival: &Client, path: &str, holds: &[Held]) -> Vec<Task<Result<()>>> {
    let theirs = open_all(rival, path, Kind::opponent);
    let pairs = theirs.iter().zip(holds);
    pairs.map(|(lock, held)| lock.follow(held)).collect()
}

/// The holder's server goes on answering it for longer than its session lasts.
fn cut_off_holder(place_after_leader: usize) {
    let (cluster, path) = (whole(&PARTITIONED), unique_path("cut-off"));
    let ours = (cluster.leader().unwrap() + place_after_leader) % 3;
    let address = |offset: usize| cluster.server((ours + offset) % 3).address();
    let holder = connect(address(0), SHORT, VICTIM);
    let rival = connect(&[address(1), address(2)].join(","), LONG, "rival");
    let locks = open_all(&holder, &path, |kind| kind);
    let holds = locks.each_ref().map(Lock::hold);
    let rivals = follow_all(&rival, &path, &holds);

    cluster.isolate(ours);
    for rival in rivals {
        rival.join().unwrap();
    }
    cluster.heal();
    holds.into_iter().for_each(Held::unlock_lost);
    locks.iter().for_each(Lock::cycle);
}

#[test]
fn a_holder_on_a_follower_cut_off_from_the_quorum_stands_down_first() {
    cut_off_holder(1);
}

#[test]
fn a_follower_that_lags_does_not_hide_a_value_that_has_been_stored() {
    let (cluster, path) = (whole(&PARTITIONED), unique_path("lagging"));
    let leader = cluster.leader().unwrap();
    let follower = (leader + 1) % 3;
    let [behind, ahead] = [follower, leader].map(|index| {
        let client = connect(cluster.server(index).address(), LONG, "once");
        ZkOnceLock::new(&client, &path).unwrap()
    });

    cluster.isolate(follower);
    ahead.get_or_init(|| 7).unwrap();
    let reader = Task::spawn(move || behind.get().map(Option::<&u32>::copied));
    reader.assert_blocked();
    cluster.heal();
    assert_eq!(reader.join().unwrap(), Some(7));
}

#[test]
fn a_rolling_restart_loses_no_lock_and_no_write() {
    let (cluster, path) = (whole(&RESTARTED), unique_path("rolling"));
    let clients = ["one", "two"].map(|name| connect(cluster.address(), LONG, name));
    let locks = open_all(&clients[0], &path, |kind| kind);
    let holds = locks.each_ref().map(Lock::hold);
    let rivals = follow_all(&clients[1], &path, &holds);

    let tally = Arc::new((AtomicU32::new(0), AtomicBool::new(false)));
    let counter = |index: usize| ZkMutex::stored(&clients[index % 2], &path, 0u32).unwrap();
    let workers = [0, 1, 2].map(|index| {
        let (counter, tally) = (counter(index), Arc::clone(&tally));
        Task::spawn(move || {
            while !tally.1.load(SeqCst) {
                let mut guard = counter.lock().unwrap();
                *guard += 1;
                std::thread::sleep(GLANCE / 50);
                guard.unlock().unwrap();
                tally.0.fetch_add(1, SeqCst);
            }
        })
    });

    let leader = cluster.leader().unwrap();
    for offset in [1, 2, 0] {
        cluster.restart((leader + offset) % 3).unwrap();
        let before = tally.0.load(SeqCst);
        eventually("progress resumes", || tally.0.load(SeqCst) > before + 5);
    }
    tally.1.store(true, SeqCst);
    workers.into_iter().for_each(Task::join);

    assert_eq!(*counter(0).lock().unwrap(), tally.0.load(SeqCst));
    for (held, rival) in holds.into_iter().zip(rivals) {
        held.unlock().unwrap();
        rival.join().unwrap();
    }
}

#[test]
fn the_holder_on_a_leader_cut_off_from_the_quorum_stands_down_first() {
    cut_off_holder(0);
}

#[test]
fn without_a_quorum_leases_lapse_and_nothing_is_granted_until_it_returns() {
    let (cluster, path) = (whole(&RESTARTED), unique_path("quorum"));
    let holder = connect(cluster.address(), SHORT, VICTIM);
    let rival = connect(cluster.address(), LONG, "rival");
    let locks = open_all(&holder, &path, |kind| kind);
    let holds = locks.each_ref().map(Lock::hold);
    let rivals = follow_all(&rival, &path, &holds);

    let leader = cluster.leader().unwrap();
    cluster.stop((leader + 1) % 3);
    cluster.stop((leader + 2) % 3);
    let free = Kind::Mutex.open(&rival, &format!("{path}/free"));
    let attempt = free.acquire(Wait::timeout(GLANCE));
    assert_eq!(failure(attempt), ErrorKind::TimedOut);
    holds.iter().for_each(Held::await_loss);

    cluster.restart((leader + 1) % 3).unwrap();
    free.cycle();
    holds.into_iter().for_each(Held::unlock_lost);
    for rival in rivals {
        rival.join().unwrap();
    }
    locks.iter().for_each(Lock::cycle);
}
