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

/// The threads that were started through [`pthread_create`] and still run, and the limit on them.
static RUNNING: AtomicUsize = AtomicUsize::new(0);
static MOST_RUNNING: AtomicUsize = AtomicUsize::new(usize::MAX);

type Pointer = *mut c_void;
type Main = unsafe extern "C" fn(Pointer) -> Pointer;

/// Stands in for the C library's, since the system's limit on threads does not bind root.
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: Pointer,
    attributes: Pointer,
    main: Main,
    argument: Pointer,
) -> c_int {
    type Create = unsafe extern "C" fn(Pointer, Pointer, Main, Pointer) -> c_int;
    let one_more = |running| (running < MOST_RUNNING.load(SeqCst)).then_some(running + 1);
    if RUNNING.fetch_update(SeqCst, SeqCst, one_more).is_err() {
        return libc::EAGAIN;
    }
    let call = Box::into_raw(Box::new((main, argument)));
    // SAFETY: the real function has this signature, and `counted_main` takes this box.
    unsafe {
        let real: Create = mem::transmute(libc::dlsym(libc::RTLD_NEXT, c"pthread_create".as_ptr()));
        real(thread, attributes, counted_main, call.cast())
    }
}

unsafe extern "C" fn counted_main(call: Pointer) -> Pointer {
    // SAFETY: `pthread_create` made this box from its caller's function and argument.
    let result = unsafe {
        let (main, argument) = *Box::from_raw(call.cast::<(Main, Pointer)>());
        main(argument)
    };
    RUNNING.fetch_sub(1, SeqCst);
    result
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

/// Connects once for each amount from nothing to plenty. `shortage` leaves that much to spare, and
/// returns what it has used up for that.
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
    connect_with_little_to_spare(16, |spare| {
        MOST_RUNNING.store(RUNNING.load(SeqCst) + spare, SeqCst)
    });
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
