//! Uses the library's primitives at random, through its public API, and records what happens for the
//! checker. The simulation and the chaos run both run this.

mod locks;
mod meetings;
mod nests;
mod onlookers;
mod record;

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use checker::{Limit, Value};
use fastrand::Rng;
use serde::{Deserialize, Serialize};
use zklock::{Cancel, Client, Stored, Wait, ZkMutex, ZkRwLock, ZkSemaphore};

pub use record::Recorder;

const COUNTER: &str = "/counter";
const OTHER_COUNTER: &str = "/other";
const TABLE: &str = "/table";
const PERMITS: &str = "/permits";
const ITEMS: &str = "/items";
const LIMITED: &str = "/limited";
const PERMIT_COUNT: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Activity {
    /// A stored mutex.
    Count,
    /// The same lock, taken twice through a reentrant mutex.
    Reenter,
    /// A multi-lock's `update`, of that lock and another.
    Transfer,
    /// A stored read-write lock, with downgrades.
    ReadOrWrite,
    /// Local mutexes on several paths, whose directories come and go.
    Visit,
    TakePermits,
    /// Sleeps on a condvar, or notifies it.
    Signal,
    Meet,
    Initialise,
    /// Takes locks under other locks, with waits that are long enough for a search for deadlocks.
    Nest,
    /// Holds a lock or a permit that has a `max_hold`, often for too long.
    Overstay,
    /// Peeks at the stored values, and watches them.
    Look,
    /// Keeps a copy of a stored value, with `ready` and `current`.
    Cache,
    /// Joins a group of readers, or follows its members.
    Gather,
    /// Asks who holds a lock, and asks it to release.
    Inquire,
    /// Counts as a fault.
    Evict,
    /// Needs servers that refuse creates below `/forbidden`.
    Trespass,
}

/// What all the processes of one run do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mix {
    pub activities: Vec<Activity>,
    pub session_timeout: Duration,
    /// Most holds, pauses and timeouts are shorter than this.
    pub pace: Duration,
    /// One hold in this many lasts for about a session timeout.
    pub long_hold_in: usize,
    pub is_robust: bool,
    /// The counter and the table often return to their initial value, which is stored as nothing.
    pub is_sparse: bool,
    /// The slice, if some of the processes batch their counter.
    pub slice: Option<Duration>,
    /// Each call makes its lock object anew.
    pub has_fresh_objects: bool,
}

/// What the threads of one process share.
pub struct Workload {
    client: Client,
    mix: Mix,
    recorder: Box<dyn Recorder>,
    is_batched: bool,
    kept: Arc<Objects>,
}

struct Objects {
    counter: ZkMutex<Value, Stored>,
    other_counter: ZkMutex<Value, Stored>,
    table: ZkRwLock<Value, Stored>,
    permits: ZkSemaphore,
    nest: nests::Nest,
}

impl Objects {
    fn new(client: &Client, mix: &Mix, is_batched: bool) -> Arc<Objects> {
        let mut counter = stored(client, COUNTER);
        let mut table = ZkRwLock::stored(client, TABLE, Value::default()).unwrap();
        if mix.is_robust {
            (counter, table) = (counter.robust(), table.robust());
        }
        if mix.is_sparse {
            (counter, table) = (counter.sparse(), table.sparse());
        }
        let slice = mix.slice.filter(|_| is_batched);
        if let Some(slice) = slice {
            counter = counter.batched(slice);
        }
        Arc::new(Objects {
            counter,
            other_counter: stored(client, OTHER_COUNTER),
            table,
            permits: ZkSemaphore::new(client, PERMITS, PERMIT_COUNT).unwrap(),
            nest: nests::Nest::new(client, slice),
        })
    }
}

fn stored(client: &Client, path: &str) -> ZkMutex<Value, Stored> {
    ZkMutex::stored(client, path, Value::default()).unwrap()
}

impl Workload {
    /// The client's identity must be its process's number.
    pub fn new(client: &Client, mix: &Mix, recorder: Box<dyn Recorder>, rng: &mut Rng) -> Workload {
        let is_batched = mix.slice.is_some() && rng.bool();
        Workload {
            client: client.clone(),
            mix: mix.clone(),
            recorder,
            is_batched,
            kept: Objects::new(client, mix, is_batched),
        }
    }

    /// Does one thing, and rests a little.
    pub fn round(&self, rng: &mut Rng) {
        let activities = &self.mix.activities;
        match activities[rng.usize(..activities.len())] {
            Activity::Count => self.count(rng),
            Activity::Reenter => self.reenter(rng),
            Activity::Transfer => self.transfer(rng),
            Activity::ReadOrWrite => self.read_or_write(rng),
            Activity::Visit => self.visit(rng),
            Activity::TakePermits => self.take_permits(rng),
            Activity::Signal => self.signal(rng),
            Activity::Meet => self.meet(rng),
            Activity::Initialise => self.initialise(rng),
            Activity::Nest => self.nest(None, rng),
            Activity::Overstay => self.overstay(rng),
            Activity::Cache => self.cache(rng),
            Activity::Gather => self.gather(rng),
            Activity::Look => self.look(rng),
            Activity::Inquire => self.inquire(rng, false),
            Activity::Evict => self.inquire(rng, true),
            Activity::Trespass => self.trespass(rng),
        }
        thread::sleep(self.a_while(rng));
    }

    fn objects(&self) -> Arc<Objects> {
        if self.mix.has_fresh_objects {
            return Objects::new(&self.client, &self.mix, self.is_batched);
        }
        self.kept.clone()
    }

    /// Often no time at all, so that threads meet in the middle of their steps.
    fn a_while(&self, rng: &mut Rng) -> Duration {
        match rng.u8(..3) {
            0 => Duration::ZERO,
            1 => self.mix.pace.mul_f64(rng.f64() / 20.0),
            _ => self.mix.pace.mul_f64(rng.f64()),
        }
    }

    fn any_limit(&self, rng: &mut Rng) -> Limit {
        match rng.u8(..8) {
            0 => Limit::NoWait,
            1 => Limit::Timeout(2 * self.a_while(rng)),
            2 => Limit::Timeout(self.mix.session_timeout.mul_f64(2.0 * rng.f64())),
            3 => Limit::Cancel(2 * self.a_while(rng)),
            _ => Limit::Forever,
        }
    }
}

/// The clock of a `Cancel` starts here.
fn wait_for(limit: Limit) -> Wait {
    match limit {
        Limit::NoWait => Wait::no_wait(),
        Limit::Timeout(time) => Wait::timeout(time),
        Limit::Cancel(time) => {
            let cancel = Cancel::new();
            let wait = Wait::forever().cancel_on(&cancel);
            thread::spawn(move || {
                thread::sleep(time);
                cancel.cancel();
            });
            wait
        }
        Limit::Forever | Limit::Continued(_) | Limit::Part => Wait::forever(),
    }
}
