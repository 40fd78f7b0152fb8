//! A client in a process that is short of descriptors or threads, and how many threads it takes.

use std::ffi::{c_int, c_void};
use std::fs::{self, File};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{iter, mem, panic};

use nix::libc;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use zklock::{Cancel, Client, ClientBuilder, ErrorKind, State, Wait, ZkMutex};

use crate::common::{self, Child, Parent, eventually, server, unique_path};
use crate::stage::*;

/// How many more threads this process may start.
static THREADS_TO_SPARE: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Stands in for the C library's, since the system's limit on threads does not bind root.
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut c_void,
    attributes: *mut c_void,
    start: *mut c_void,
    argument: *mut c_void,
) -> c_int {
    type Create = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_void, *mut c_void) -> c_int;
    let taken = THREADS_TO_SPARE.fetch_update(SeqCst, SeqCst, |spare| spare.checked_sub(1));
    if taken.is_err() {
        return libc::EAGAIN;
    }
    // SAFETY: the real function has this signature, and gets the caller's arguments.
    unsafe {
        let real: Create = mem::transmute(libc::dlsym(libc::RTLD_NEXT, c"pthread_create".as_ptr()));
        real(thread, attributes, start, argument)
    }
}

fn threads() -> usize {
    fs::read_dir("/proc/self/task").unwrap().count()
}

fn descriptors() -> usize {
    fs::read_dir("/proc/self/fd").unwrap().count()
}

fn builder_for(parent: &Parent) -> ClientBuilder {
    let builder = builder(&parent.args[0], LONG);
    match &*parent.role {
        "direct" => builder.direct(),
        _ => builder,
    }
}

/// Connects once for each amount from nothing to plenty. `shortage` leaves that much to spare until
/// what it returns is dropped.
fn connect_with_little_to_spare<S>(plenty: usize, shortage: fn(usize) -> S) {
    static PANICS: AtomicUsize = AtomicUsize::new(0);
    let Some(parent) = common::parent() else {
        let children = ["default", "direct"].map(|role| Child::spawn(role, &[server().address()]));
        return children.into_iter().for_each(Child::finish);
    };
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        PANICS.fetch_add(1, SeqCst);
        report(panic);
    }));

    let before = (threads(), descriptors());
    let mut connected = Vec::new();
    for spare in 0..=plenty {
        let builder = builder_for(&parent).connection_timeout(Duration::from_secs(1));
        let (shortage, start) = (shortage(spare), Instant::now());
        let outcome = builder.connect();
        assert!(start.elapsed() < PROMPT, "overran with {spare} to spare");
        connected.push(outcome.is_ok());
        match outcome {
            Ok(client) => drop(
                mutex(&client, &unique_path("short"))
                    .try_lock_for(PROMPT)
                    .unwrap(),
            ),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}"),
        }
        drop(shortage);
        assert_eq!(PANICS.load(SeqCst), 0, "with {spare} to spare");
        eventually(&format!("all is given back with {spare} to spare"), || {
            (threads(), descriptors()) == before
        });
    }
    assert!(!connected[0] && connected[plenty], "{connected:?}");
}

#[test]
fn few_descriptors_give_a_working_client_or_an_error() {
    connect_with_little_to_spare(16, |spare| {
        let limit = Rlimit {
            current: Some(256),
            ..getrlimit(Resource::Nofile)
        };
        setrlimit(Resource::Nofile, limit).unwrap();
        let mut files: Vec<_> = iter::from_fn(|| File::open("/dev/null").ok()).collect();
        files.truncate(files.len() - spare);
        files
    });
}

#[test]
fn few_threads_give_a_working_client_or_an_error() {
    connect_with_little_to_spare(16, |spare| THREADS_TO_SPARE.store(spare, SeqCst));
}

#[test]
fn a_client_has_at_most_seven_threads_and_four_if_direct() {
    const CALLERS: usize = 30;
    let Some(parent) = common::parent() else {
        for role in ["default", "direct"] {
            let (proxy, path) = (common::proxy(), directory("threads"));
            let child = Child::spawn(role, &[proxy.address(), &path]);
            await_queue(&path, 1 + CALLERS);
            proxy.cut();
            proxy.heal();
            eventually("it reconnects", || proxy.connections() > 1);
            child.say("enough");
            child.finish();
        }
        return;
    };
    // A thread that exists only to log counts too.
    common::logs::capture(log::LevelFilter::Trace);
    let before = threads();
    let client: Client = builder_for(&parent).connect().unwrap();
    let lock = ZkMutex::stored(&client, &parent.args[1], 0).unwrap();
    let holder = mutex(&client, &parent.args[1]);
    let (_held, cancel) = (holder.lock().unwrap(), Cancel::new());
    let wait = Wait::timeout(LONG).cancel_on(&cancel);
    let callers = together(CALLERS, move |_| error_of(lock.lock_with(wait.clone())));

    let mut most = 0;
    eventually("the parent has seen enough", || {
        most = most.max(threads());
        parent.try_hear().is_some()
    });
    eventually("it is connected", || client.state() == State::Connected);
    let own = most.max(threads()) - before - CALLERS - 1;
    cancel.cancel();
    callers.join();
    let allowed = if parent.role == "direct" { 4 } else { 7 };
    assert!(own <= allowed, "{own} threads, {}", parent.role);
}
