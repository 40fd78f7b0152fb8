//! The faults of one worker, or of its network.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{fs, thread};

use checker::Fault;
use fastrand::Rng;
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use parking_lot::MutexGuard;
use zklock::testing::{FaultProxy, Outage, Request};

use super::Weather;
use crate::fleet::Host;
use crate::worker::Order;
use crate::workload::Recorder;

/// The most time that workers get to take a lock before a fault strikes.
const WARNING: Duration = Duration::from_millis(700);
const MULTI: i32 = 14;

#[derive(Clone, Copy, Debug)]
pub enum HostFault {
    Kill,
    Pause,
    /// One thread does not run, while the others do.
    Deschedule,
    /// Packets vanish.
    Silence,
    /// Connections are closed, and new ones refused.
    Cut,
    /// Packets arrive late.
    Delay,
    /// A request takes effect, and its connection ends before the reply.
    LoseReply,
    /// Several resets, each before the client has recovered from the last.
    Resets,
}

/// What a fault is to the checker, and more to say about it. `None` if it found no victim.
type Struck = Option<(Fault, String)>;

impl<'a> Weather<'a> {
    /// Locks a host that no other fault has. If one of its threads gets a lock soon enough, that
    /// will hold it for `length` from now.
    pub(super) fn catch_holding(&self, length: Duration, rng: &mut Rng) -> MutexGuard<'a, Host> {
        let hosts = &self.fleet.hosts;
        let mut in_turn = hosts.iter().cycle().skip(rng.usize(..hosts.len()));
        let host = in_turn.find_map(|it| it.try_lock()).unwrap();
        // What it said before now is stale.
        host.worker.has_lingered();
        host.worker.order(Order::Linger(WARNING + length));
        let deadline = Instant::now() + WARNING;
        while !host.worker.has_lingered() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(20));
        }
        // Its last look must come before the fault heals.
        host.worker.order(Order::Linger(length * 19 / 20));
        host
    }

    pub(super) fn strike_host(
        &self,
        kind: HostFault,
        host: &mut Host,
        length: Duration,
        rng: &mut Rng,
    ) {
        let network = |inject: &dyn Fn(&FaultProxy), fault| {
            host.proxies.iter().for_each(inject);
            thread::sleep(length);
            host.proxies.iter().for_each(FaultProxy::heal);
            Some((fault, String::new()))
        };
        let mut from = self.journal.now();
        let struck = match kind {
            HostFault::Silence => network(&FaultProxy::silence, Fault::Outage),
            HostFault::Cut => network(&FaultProxy::cut, Fault::Outage),
            HostFault::Delay => {
                let round_trip = Duration::from_millis(rng.u64(50..1200));
                network(&|proxy| proxy.delay(round_trip), Fault::Slowness)
            }
            HostFault::Pause => {
                host.worker.child.pause();
                thread::sleep(length);
                host.worker.child.resume();
                Some((Fault::Pause, String::new()))
            }
            HostFault::Deschedule => deschedule(host, length, rng),
            HostFault::LoseReply => lose_reply(host, length, rng, || from = self.journal.now()),
            HostFault::Resets => reset(host, self.laggard.load(Relaxed), rng),
            HostFault::Kill => {
                if rng.bool() {
                    host.worker.order(Order::AwaitDeath);
                    host.worker
                        .has_obeyed(Order::AwaitDeath, Instant::now() + WARNING);
                }
                from = self.journal.now();
                host.worker.child.kill();
                Some((Fault::Crash, String::new()))
            }
        };
        let Some((fault, detail)) = struck else {
            return;
        };
        let (victim, has_crashed) = (Some(host.worker.process), fault == Fault::Crash);
        self.journal
            .note_fault(fault, victim, from, format!("{kind:?} {detail}"));
        if has_crashed {
            self.fleet.replace(host, rng);
            host.worker.order(Order::Evict(true));
        }
    }
}

/// Half the time the host is then cut off, so that the outcome may never become known. `not_yet` is
/// called at moments before the trap springs.
fn lose_reply(host: &Host, length: Duration, rng: &mut Rng, mut not_yet: impl FnMut()) -> Struck {
    let text = rng.choice(["/", "_c_", "_value", "_value"]).unwrap();
    // The write of a value is a transaction, and rare enough to take the first.
    let is_write = text == "_value";
    let (skipped, is_cut_off) = (if is_write { 0 } else { rng.usize(..6) }, rng.bool());
    let (sender, chosen) = crossbeam_channel::unbounded();
    let traps = host.proxies.each_ref().map(|proxy| {
        let (mut matches, sender) = (0, sender.clone());
        proxy.lose_reply(Outage::Cut, move |request: &Request| {
            matches +=
                usize::from(request.contains(text) && (!is_write || request.opcode() == MULTI));
            matches > skipped && sender.send(()).is_ok()
        })
    });
    let deadline = Instant::now() + 3 * WARNING;
    while chosen.is_empty() && Instant::now() < deadline {
        not_yet();
        thread::sleep(Duration::from_millis(5));
    }
    let has_sprung = (0..20).any(|_| traps.iter().any(|trap| trap.wait(Duration::from_millis(2))));
    drop(traps);
    if has_sprung && is_cut_off {
        host.proxies.iter().for_each(FaultProxy::cut);
        thread::sleep(length);
    }
    host.proxies.iter().for_each(FaultProxy::heal);
    // A trap that has chosen a request may have sprung just as it was called off.
    let has_chosen = !chosen.is_empty();
    has_chosen.then(|| (Fault::Outage, format!("to a request with {text:?}")))
}

/// Keeps the client on one server, and breaks each new connection within its first few requests.
/// A server that lags then still has requests of the earlier ones to answer.
fn reset(host: &Host, server: usize, rng: &mut Rng) -> Struck {
    host.proxies.iter().for_each(FaultProxy::cut);
    let proxy = &host.proxies[server];
    proxy.heal();
    let count = rng.usize(2..5);
    for _ in 0..count {
        let requests = proxy.requests();
        for _ in 0..rng.usize(1..4) {
            let _ = requests.recv_timeout(WARNING / 2);
        }
        thread::sleep(Duration::from_micros(rng.u64(..2000)));
        proxy.cut();
        proxy.heal();
    }
    host.proxies.iter().for_each(FaultProxy::heal);
    Some((Fault::Slowness, format!("{count} times on server {server}")))
}

/// Stops one thread of the worker as a debugger would, mostly one of the library's own.
fn deschedule(host: &Host, length: Duration, rng: &mut Rng) -> Struck {
    let tasks = fs::read_dir(format!("/proc/{}/task", host.worker.child.id())).unwrap();
    let named = |task: fs::DirEntry| {
        let name = fs::read_to_string(task.path().join("comm")).ok()?;
        Some((
            name.trim().to_owned(),
            task.file_name().to_str()?.parse().ok()?,
        ))
    };
    let mut threads = Vec::from_iter(tasks.flatten().filter_map(named));
    rng.shuffle(&mut threads);
    let prefix = rng.choice(["zklock-driver", "zklock", "work", ""]).unwrap();
    threads.sort_by_key(|(name, _)| !name.starts_with(prefix));
    for (name, id) in threads {
        let thread = Pid::from_raw(id);
        match ptrace::seize(thread, ptrace::Options::empty()) {
            Ok(()) => {}
            // It has ended since the listing, or is ending.
            Err(Errno::ESRCH | Errno::EPERM) => continue,
            Err(error) => panic!("cannot trace a worker: {error}"),
        }
        let _ = ptrace::interrupt(thread);
        let signal = match waitpid(thread, Some(WaitPidFlag::__WALL)).unwrap() {
            WaitStatus::Exited(..) | WaitStatus::Signaled(..) => continue,
            WaitStatus::Stopped(_, signal) => Some(signal),
            _ => None,
        };
        thread::sleep(length);
        ptrace::detach(thread, signal).unwrap();
        return Some((Fault::Pause, format!("of {name}")));
    }
    panic!("no thread of a worker can be stopped; the test must be allowed to use ptrace");
}
