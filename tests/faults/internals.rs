//! Faults of the `zookeeper` crate that show only in the process's own sockets and memory.

use std::fs;
use std::net::TcpStream;
use std::time::Duration;

use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};
use zklock::{Client, Wait};

use crate::common::{self, Child, server};
use crate::stage::{Kind, LONG, Site, connect, each};

/// Copies of this process's descriptors, as sockets. Those that are none fail every call.
fn own_sockets() -> impl Iterator<Item = TcpStream> {
    let process = pidfd_open(getpid(), PidfdFlags::empty()).unwrap();
    let entries = fs::read_dir("/proc/self/fd").unwrap().flatten();
    let numbers: Vec<i32> =
        (entries.filter_map(|e| e.file_name().to_str()?.parse().ok())).collect();
    let copy = move |number| pidfd_getfd(&process, number, PidfdGetfdFlags::empty()).ok();
    numbers.into_iter().filter_map(copy).map(TcpStream::from)
}

#[test]
fn the_connection_to_the_server_does_not_hold_back_small_requests() {
    let Some(parent) = common::parent() else {
        return Child::spawn("client", &[server().address()]).finish();
    };
    let address = &parent.args[0];
    let _client = Client::connect(address).unwrap();
    let to_server = |s: &TcpStream| s.peer_addr().is_ok_and(|peer| peer.to_string() == *address);
    let socket = own_sockets().find(to_server).unwrap();
    assert!(socket.nodelay().unwrap());
}

fn resident_kilobytes() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    line.unwrap().trim_end_matches("kB").trim().parse().unwrap()
}

#[test]
fn watches_that_never_fire_are_not_kept() {
    let Some(parent) = common::parent() else {
        let site = Site::new();
        let args = [server().address(), &site.path];
        // One arena, so that memory which is freed is also used again.
        let child = Child::spawn_with("client", &args, |c| _ = c.env("MALLOC_ARENA_MAX", "1"));
        return child.finish();
    };
    let [holder, waiter] = ["holder", "waiter"].map(|name| connect(&parent.args[0], LONG, name));
    // Whatever is kept for a watch holds its path, so 800 of them would come to over 3 MB.
    let directory = format!("{}/{}", parent.args[1], "x".repeat(3900));
    let abandon_watches = |rounds: usize| {
        let (holder, waiter, directory) = (holder.clone(), waiter.clone(), directory.clone());
        each(0..8, move |thread| {
            let path = format!("{directory}{thread}");
            let [ours, theirs] = [&waiter, &holder].map(|c| Kind::Mutex.open(c, &path));
            for _ in 0..rounds {
                let _held = theirs.hold();
                let wait = Wait::timeout(Duration::from_millis(25));
                assert!(ours.acquire(wait).is_err());
            }
        });
        resident_kilobytes()
    };
    let (warm, later) = (abandon_watches(20), abandon_watches(100));
    assert!(later < warm + 2000, "grew from {warm} to {later} kB");
}
