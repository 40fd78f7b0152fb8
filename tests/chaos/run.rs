//! The course of a run: faults, recovery, retirement, and a look at what remains.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use zklock::testing::Cluster;

use crate::check::progress::{all_may_retire, idle_under_faults, unretired};
use crate::common::{Observer, PATIENCE, eventually};
use crate::faults::Storm;
use crate::fleet::Fleet;
use crate::history::{Event, History};
use crate::leftovers;
use crate::plan::{ACCOUNTS, COUNTERS, LONGEST_STALL, OPENING_BALANCE, account, path};
use crate::worker::Order;

/// This only records. A wait that runs out here shows as a gap in the history.
pub fn run(seed: u64, length: Duration, directory: &Path) -> History {
    let mut rng = Rng::with_seed(seed);
    let cluster = Cluster::start().unwrap_or_else(|e| panic!("{e}"));
    let fleet = Fleet::start(&cluster, directory, &mut rng);
    let mut history = History::new(directory);

    let end = Instant::now() + length;
    Storm::new(&cluster, &fleet).rage_during(&mut rng, || {
        history.awaits(LONGEST_STALL, |records| {
            idle_under_faults(records).is_empty()
        });
        thread::sleep(end.saturating_duration_since(Instant::now()));
    });
    fleet.note(Event::Calm);

    fleet.order_all(Order::Recover);
    history.awaits(LONGEST_STALL, all_may_retire);
    fleet.order_all(Order::Retire);
    history.awaits(PATIENCE, |records| unretired(records).is_empty());

    let leader = cluster.server(cluster.leader().unwrap());
    eventually("every server serves", || {
        leftovers::watches(&cluster).is_some()
    });
    let observer = Observer::connect(leader.address());
    for leftover in leftovers::lasting(&cluster, &observer, &fleet.names_of_the_dead.lock()) {
        fleet.note(Event::Leftover(leftover));
    }
    for counter in COUNTERS {
        let stored = observer.data(&format!("{}/_value", path(counter)));
        let value = stored.map_or(0, |json| serde_json::from_slice(&json).unwrap());
        fleet.note(Event::Total {
            counter: counter.to_string(),
            value,
        });
    }
    let balance = |index| {
        let stored = observer.data(&format!("{}/_value", path(account(index))));
        stored.map_or(OPENING_BALANCE, |json| {
            serde_json::from_slice(&json).unwrap()
        })
    };
    fleet.note(Event::Audited((0..ACCOUNTS).map(balance).collect()));
    // Had a worker died, the servers would have swept up after it.
    fleet.assert_connected();
    history
}
