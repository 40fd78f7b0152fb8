//! A worker with one client, and the threads that share it.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use checker::{CallId, Time, What};
use fastrand::Rng;
use zklock::{Client, ErrorKind, State};

use super::extras::Extras;
use super::{Brief, LINGERING, Order, Role, json, next_order};
use crate::common::{Parent, eventually};
use crate::history::Journal;
use crate::plan::{CONDITIONS, SESSION_TIMEOUT};
use crate::workload::{Activity, Mix, Recorder, Workload};

const WORKLOAD_THREADS: usize = 3;
/// Two, as a batch passes among the threads of one process.
const EXTRA_THREADS: usize = 2;

fn mix(brief: &Brief, rng: &mut Rng) -> Mix {
    use Activity::*;
    Mix {
        activities: vec![
            Count,
            Count,
            Reenter,
            Transfer,
            ReadOrWrite,
            ReadOrWrite,
            Visit,
            TakePermits,
            Signal,
            Meet,
            Initialise,
            Look,
            Cache,
            Gather,
            Inquire,
            Trespass,
        ],
        session_timeout: SESSION_TIMEOUT,
        pace: Duration::from_millis(120),
        long_hold_in: 30,
        is_robust: brief.is_robust,
        is_sparse: false,
        slice: Some(CONDITIONS.slice),
        has_fresh_objects: rng.u8(..4) == 0,
    }
}

pub fn serve(parent: &'static Parent, brief: &Brief, journal: &Journal) {
    let mut rng = Rng::with_seed(brief.seed);
    let client = connect(brief);
    journal.note(What::Connected);
    let mut mix = mix(brief, &mut rng);
    let lingerer = Lingerer {
        journal: journal.clone(),
        parent,
    };
    let workload = Workload::new(&client, &mix, Box::new(lingerer), &mut rng);
    mix.activities = vec![Activity::Evict];
    let evictor = Workload::new(&client, &mix, Box::new(journal.clone()), &mut rng);
    let extras = Extras::new(&client, journal);

    let (is_stopping, may_evict) = (AtomicBool::new(false), AtomicBool::new(false));
    let work = |rng: &mut Rng| workload.round(rng);
    let do_extras = |rng: &mut Rng| extras.round(rng);
    let evict = |rng: &mut Rng| {
        thread::sleep(Duration::from_millis(100));
        // Most holders should get to finish.
        if may_evict.load(SeqCst) && rng.u8(..40) == 0 {
            evictor.round(rng);
        }
    };
    let linger = |_: &mut Rng| {
        thread::sleep(Duration::from_millis(10));
        let is_lingering = || !left_to_linger(journal).is_zero();
        if is_lingering() {
            extras.hold_while(is_lingering);
        }
    };
    let mut rounds: Vec<&(dyn Fn(&mut Rng) + Sync)> = vec![&evict, &linger];
    rounds.extend([&work as &(dyn Fn(&mut Rng) + Sync); WORKLOAD_THREADS]);
    rounds.extend([&do_extras as &(dyn Fn(&mut Rng) + Sync); EXTRA_THREADS]);
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for round in rounds {
            let (mut rng, is_stopping) = (rng.fork(), &is_stopping);
            let repeat = move || {
                while !is_stopping.load(SeqCst) {
                    round(&mut rng);
                }
            };
            let builder = thread::Builder::new().name("work".into());
            threads.push(builder.spawn_scoped(scope, repeat).unwrap());
        }
        loop {
            let order = next_order(parent);
            match order {
                Order::Evict(is_on) => may_evict.store(is_on, SeqCst),
                Order::Linger(time) => {
                    LINGER_UNTIL.store((journal.now() + time).as_millis() as u64, SeqCst)
                }
                Order::AwaitDeath => extras.hold_for_good(),
                Order::Stop => {
                    is_stopping.store(true, SeqCst);
                    // A thread's panic is in the history already.
                    threads.drain(..).for_each(|it| _ = it.join());
                }
                Order::ReadEveryValue => {
                    workload.read_every_value();
                    extras.read_every_value();
                }
                Order::AwaitConnection => {
                    eventually("the client is connected", || {
                        client.state() == State::Connected
                    });
                }
            }
            parent.say(json(&order));
        }
    });
}

fn connect(brief: &Brief) -> Client {
    loop {
        let mut builder = Client::builder(&brief.servers).session_timeout(SESSION_TIMEOUT);
        if brief.role == Role::Direct {
            builder = builder.direct();
        }
        match builder.identity(&brief.process.to_string()).connect() {
            Err(error) if error.kind() == ErrorKind::Unavailable => {}
            outcome => return outcome.unwrap(),
        }
    }
}

/// Records. While the director asks for it, it also draws holds out, by being slow to record their
/// looks at the lease.
struct Lingerer {
    journal: Journal,
    parent: &'static Parent,
}

/// In milliseconds of the run.
static LINGER_UNTIL: AtomicU64 = AtomicU64::new(0);

fn left_to_linger(journal: &Journal) -> Duration {
    Duration::from_millis(LINGER_UNTIL.load(SeqCst)).saturating_sub(journal.now())
}

thread_local! {
    /// Whether this thread's last event was a grant.
    static IS_NEW: Cell<bool> = const { Cell::new(false) };
}

impl Recorder for Lingerer {
    fn now(&self) -> Time {
        self.journal.now()
    }

    fn record(&self, at: Time, what: What) {
        let is_look = matches!(what, What::Held { .. });
        let is_first = IS_NEW.replace(matches!(what, What::Granted { .. }));
        self.journal.record(at, what);
        let left = || left_to_linger(&self.journal);
        if !is_look || left().is_zero() {
            return;
        }
        self.parent.say(LINGERING);
        // A new holder may have few looks to come, so its next must be at the end of the fault. One
        // that is in a long stay goes on looking.
        loop {
            thread::sleep(left().min(SESSION_TIMEOUT / 15));
            if !is_first || left().is_zero() {
                return;
            }
        }
    }

    fn fresh_id(&self) -> CallId {
        self.journal.fresh_id()
    }
}
