//! The course of a run: faults, recovery, and a look at what remains.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use checker::{Event, Want, What};
use fastrand::Rng;
use zklock::testing::Cluster;
use zookeeper::{Acl, CreateMode};

use crate::common::{Observer, PATIENCE, eventually};
use crate::faults::{self, Weather};
use crate::fleet::Fleet;
use crate::history::{Archive, History, Journal};
use crate::plan::{DIRECTOR, FORBIDDEN, ROOT};
use crate::worker::{self, Order};
use crate::workload::Recorder;
use crate::{leftovers, stalls};

/// This only records. Returns the history, in the order of its times.
pub fn run(seed: u64, length: Duration, archive: &Archive) -> Vec<Event> {
    let mut rng = Rng::with_seed(seed);
    let cluster = Cluster::start().unwrap_or_else(|e| panic!("{e}"));
    prepare(&cluster);
    let (journal, mut history) = (archive.journal(DIRECTOR), History::new(archive));
    let is_over = AtomicBool::new(false);
    let end = thread::scope(|scope| {
        let (cluster, journal, is_over) = (&cluster, &journal, &is_over);
        let _ends_even_on_a_panic = End(is_over);
        scope.spawn(|| stalls::watch_the_scheduler(journal, None, is_over));
        for index in 0..3 {
            let address = cluster.server(index).address();
            scope.spawn(move || stalls::probe(journal, index, address, is_over));
        }

        let fleet = Fleet::start(cluster, archive, &mut rng);
        Weather::new(cluster, &fleet, journal).run_for(length, &mut rng);
        await_recovery(&mut history, journal);
        // A call that hangs shows in the history, as one that never ended.
        if fleet.all_obey(Order::Stop) && fleet.all_obey(Order::ReadEveryValue) {
            note_leftovers(cluster, &fleet, journal);
            // Had a worker died, the servers would have swept up after it.
            assert!(fleet.all_obey(Order::AwaitConnection));
        }
        journal.now()
    });
    let mut events = history.finish();
    // A worker may outlive its proxies by a moment, and warn of that. A stall is recorded when it is over.
    events.retain(|event| event.at <= end || matches!(event.what, What::Fault { .. }));
    stalls::drop_echoes(&mut events);
    worker::excuse_stalled_commands(&mut events);
    events
}

fn prepare(cluster: &Cluster) {
    let observer = Observer::of_member(cluster.server(0));
    observer.create(ROOT, b"");
    let read_only = Acl::read_unsafe().clone();
    observer
        .raw()
        .create(FORBIDDEN, Vec::new(), read_only, CreateMode::Persistent)
        .unwrap();
    faults::prepare_lag(&observer);
}

/// Waits until each kind of call has succeeded again, now that the faults are over.
fn await_recovery(history: &mut History, journal: &Journal) {
    let calm = journal.now();
    let (mut kinds, mut begun, mut succeeded) = (HashMap::new(), BTreeSet::new(), BTreeSet::new());
    let mut deadline = None;
    loop {
        for event in history.read_on() {
            match &event.what {
                What::Began {
                    call, path, want, ..
                } => {
                    if let Some(kind) = kind_of(path, *want) {
                        begun.insert(kind.clone());
                        kinds.insert(*call, kind);
                    }
                }
                What::Ended { call, outcome } => {
                    succeeded.extend(
                        kinds
                            .remove(call)
                            .filter(|_| outcome.is_ok() && event.at > calm),
                    );
                }
                _ => {}
            }
        }
        assert!(!begun.is_empty(), "the workers have made no call");
        let missing = Vec::from_iter(begun.difference(&succeeded));
        if missing.is_empty() {
            return;
        }
        if Instant::now() > *deadline.get_or_insert(Instant::now() + 2 * PATIENCE) {
            return journal.note(What::Surprise(format!(
                "no success after the faults: {missing:?}"
            )));
        }
        thread::sleep(Duration::from_millis(250));
    }
}

/// Such as `table Shared`. `None` for a call that a calm run never makes, or that never succeeds.
fn kind_of(path: &str, want: Want) -> Option<String> {
    if matches!(
        want,
        Want::Evict { .. } | Want::ClearPoison | Want::Forbidden
    ) {
        return None;
    }
    let (primitive, want) = (path.split('/').nth(1)?, format!("{want:?}"));
    Some(format!("{primitive} {}", want.split(' ').next()?))
}

fn note_leftovers(cluster: &Cluster, fleet: &Fleet, journal: &Journal) {
    eventually("every server serves", || {
        leftovers::watches(cluster).is_some()
    });
    let observer = Observer::of_member(cluster.server(cluster.leader().unwrap()));
    for leftover in leftovers::lasting(cluster, &observer, &fleet.names_of_the_dead.lock()) {
        journal.note(What::Leftover(leftover));
    }
}

struct End<'a>(&'a AtomicBool);

impl Drop for End<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
