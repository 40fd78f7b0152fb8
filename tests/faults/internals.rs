//! Faults of the `zookeeper` crate that show only in the process's own sockets and memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::fs;
use std::net::TcpStream;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};
use zklock::testing::FaultProxy;
use zklock::{Cancel, Client, ErrorKind};

use crate::common::{self, Child, Observer, PATIENCE, eventually, server, unique_path};
use crate::stage::{Kind, LONG, Task, connect, failure, patiently};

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

/// Counts the bytes that are allocated. Resident memory would also grow with the pages of a buffer
/// as they are first touched, and only a very large leak would stand out from that.
struct Counting(AtomicUsize);

#[global_allocator]
static HEAP: Counting = Counting(AtomicUsize::new(0));

// SAFETY: both methods pass their arguments on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_add(layout.size(), Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        self.0.fetch_sub(layout.size(), Relaxed);
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn watches_that_never_fire_are_not_kept() {
    const WARM_UP: usize = 10;
    const ROUNDS: usize = 60;
    /// Whatever is kept for a watch holds its path.
    const PATH_BYTES: usize = 3900;

    let Some(parent) = common::parent() else {
        let child = Child::spawn("client", &[server().address(), &unique_path("watches")]);
        // So each round has a deadline, and a slow machine may take its time over the whole.
        (0..WARM_UP + ROUNDS).for_each(|_| child.expect("abandoned"));
        return child.finish();
    };
    let (address, root) = (&parent.args[0], &parent.args[1]);
    let path = format!("{root}/{}", "x".repeat(PATH_BYTES));
    let (proxy, observer) = (
        FaultProxy::start(address).unwrap(),
        Observer::connect(address),
    );
    let ours = Kind::Mutex.open(&connect(proxy.address(), LONG, "waiter"), &path);
    let theirs = Kind::Mutex.open(&connect(address, LONG, "holder"), &path);
    let requests = proxy.requests();

    let abandon_a_watch = |_| {
        let _held = theirs.hold();
        let holder = observer.queue(&path).remove(0);
        let cancel = Cancel::new();
        let (lock, wait) = (ours.clone(), patiently().cancel_on(&cancel));
        let waiter = Task::spawn(move || failure(lock.acquire(wait)));
        // A short timeout in place of this could run out before there was a watch to keep.
        while requests.recv_timeout(PATIENCE).unwrap().path() != holder {}
        cancel.cancel();
        assert_eq!(waiter.join(), ErrorKind::Cancelled);
        eventually("the waiter has left", || observer.queue(&path).len() == 1);
        parent.say("abandoned");
    };
    (0..WARM_UP).for_each(abandon_a_watch);
    let warm = HEAP.0.load(Relaxed);
    (0..ROUNDS).for_each(abandon_a_watch);
    let grown = HEAP.0.load(Relaxed).saturating_sub(warm);
    assert!(grown < ROUNDS * PATH_BYTES / 2, "grew by {grown} bytes");
}
