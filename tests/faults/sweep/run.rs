//! One run of a scenario, and the thread that injects its fault.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use zklock::testing::{Outage, Request, Trap};
use zklock::{Cancel, ErrorKind, Result, Wait};

use crate::common::PATIENCE;
use crate::stage::{PROMPT, Site};

const TIMEOUT: Duration = Duration::from_millis(400);

#[derive(Clone, Copy, Debug)]
pub enum Lose {
    Request,
    Reply,
}

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub lose: Lose,
    pub step: Step,
}

/// The `nth` request with this opcode. Counting by opcode keeps a background request from
/// shifting all the steps after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    opcode: i32,
    nth: usize,
}

/// What follows the loss.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Then {
    Reconnect,
    /// The session ends before the client is back.
    Expire,
    /// The network stays silent until a cancellation has ended the call.
    Cancel,
    /// The network stays silent until its deadline has ended the call.
    TimeOut,
}

#[derive(Clone, Default)]
pub struct Progress {
    /// Up to and including the one that was struck.
    pub steps: Vec<Step>,
    pub struck: bool,
    over: bool,
}

pub struct Run {
    site: Site,
    then: Then,
    cancel: Cancel,
    progress: Arc<(Mutex<Progress>, Condvar)>,
    expired: AtomicBool,
    /// Held by the injector until the network is whole again.
    injecting: Mutex<()>,
}

impl Deref for Run {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl Run {
    pub fn play(then: Then, fault: Option<Fault>, scenario: &dyn Fn(&Run)) -> Progress {
        let run = Arc::new(Run {
            site: Site::new(),
            then,
            cancel: Cancel::new(),
            progress: Arc::default(),
            expired: AtomicBool::new(false),
            injecting: Mutex::new(()),
        });
        let (trap, injector) = (run.arm(fault), Arc::clone(&run));
        let (started, start) = crossbeam_channel::bounded(0);
        thread::spawn(move || {
            let _injecting = injector.injecting.lock();
            started.send(()).unwrap();
            injector.inject(&trap);
        });
        start.recv().unwrap();
        scenario(&run);
        run.calm();
        run.await_clean();
        run.progress.0.lock().clone()
    }

    fn arm(&self, fault: Option<Fault>) -> Trap {
        let shared = Arc::clone(&self.progress);
        let choose = move |request: &Request| {
            let mut progress = shared.0.lock();
            if progress.over || request.is_heartbeat() {
                return false;
            }
            let opcode = request.opcode();
            let nth = progress.steps.iter().filter(|s| s.opcode == opcode).count();
            let step = Step { opcode, nth };
            progress.struck = fault.is_some_and(|fault| fault.step == step);
            progress.steps.push(step);
            shared.1.notify_all();
            progress.struck
        };
        let outage = match self.then {
            Then::Reconnect => Outage::Reset,
            Then::Expire => Outage::Cut,
            Then::Cancel | Then::TimeOut => Outage::Silence,
        };
        match fault.map(|fault| fault.lose) {
            Some(Lose::Reply) => self.proxy.lose_reply(outage, choose),
            _ => self.proxy.lose_request(outage, choose),
        }
    }

    fn inject(&self, trap: &Trap) {
        if !self.await_progress(|now| now.struck || now.over).struck {
            return;
        }
        assert!(trap.wait(PATIENCE));
        match self.then {
            Then::Expire => {
                self.expired.store(true, Ordering::SeqCst);
                self.proxy.expire_sessions().unwrap();
            }
            Then::Cancel => self.cancel.cancel(),
            Then::Reconnect | Then::TimeOut => {}
        }
        if self.interrupts() {
            self.await_progress(|now| now.over);
        }
        self.proxy.heal();
    }

    fn await_progress(&self, reached: impl Fn(&Progress) -> bool) -> Progress {
        let mut progress = self.progress.0.lock();
        let changed = &self.progress.1;
        changed.wait_while_for(&mut progress, |now| !reached(now), 3 * PATIENCE);
        progress.clone()
    }

    pub fn interrupts(&self) -> bool {
        matches!(self.then, Then::Cancel | Then::TimeOut)
    }

    /// Ends the part of the scenario that is swept, and waits for the end of its fault.
    pub fn calm(&self) {
        self.progress.0.lock().over = true;
        self.progress.1.notify_all();
        drop(self.injecting.lock());
    }

    /// True from just before the victim's session is ended.
    pub fn expired(&self) -> bool {
        self.expired.load(Ordering::SeqCst)
    }

    /// Makes the victim's blocking call. `None` if the run's interruption ended it, as it may.
    #[track_caller]
    pub fn call<T>(&self, call: impl FnOnce(Wait) -> Result<T>) -> Option<T> {
        let (wait, excuse) = match self.then {
            Then::Reconnect | Then::Expire => return Some(call(Wait::forever()).unwrap()),
            Then::Cancel => (Wait::forever(), ErrorKind::Cancelled),
            Then::TimeOut => (Wait::timeout(TIMEOUT), ErrorKind::TimedOut),
        };
        let start = Instant::now();
        let outcome = call(wait.cancel_on(&self.cancel));
        let took = start.elapsed();
        self.calm();
        assert!(took < PROMPT, "the interruption took {took:?}");
        let excused = |error: &zklock::Error| assert_eq!(error.kind(), excuse, "{error}");
        outcome.inspect_err(excused).ok()
    }

    /// A call under a lease succeeds, unless an expiry took the lease away.
    #[track_caller]
    pub fn unless_expired<T>(&self, outcome: Result<T>) -> Option<T> {
        let excused = |error: &zklock::Error| {
            let lost = matches!(error.kind(), ErrorKind::Lost | ErrorKind::UnknownOutcome);
            assert!(lost && self.expired(), "{error:?}");
        };
        outcome.inspect_err(excused).ok()
    }
}
