//! The thread that acts on time. It never waits for the server, so it is never late.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Core, Watch};
use crate::bell::Bell;
use crate::wire::{Observer, WatchKind};

/// How often the keeper looks around while the client has nodes or directories. A contender gets
/// a watch on itself only once it is this old, which spares short holds the request.
const TICK: Duration = Duration::from_millis(200);
const WATCHES_AT_ONCE: usize = 250;

type Timer = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(crate) struct Keeper {
    bell: Arc<Bell>,
    dormant: AtomicBool,
    timers: Mutex<BTreeMap<Instant, Vec<Timer>>>,
}

impl Keeper {
    /// Call after giving the client a node.
    pub(crate) fn rouse(&self) {
        if self.dormant.swap(false, SeqCst) {
            self.bell.ring();
        }
    }

    /// Runs `timer`, which must not block, at `time` or when the client closes.
    pub(crate) fn at(&self, time: Instant, timer: impl FnOnce() + Send + 'static) {
        self.timers
            .lock()
            .entry(time)
            .or_default()
            .push(Box::new(timer));
        self.bell.ring();
    }

    pub(super) fn work(&self, core: &Arc<Core>) {
        let status = &core.status;
        status.bells.add(&self.bell);
        // Each chore that arms a watch holds a clone, so no second batch starts before it ends.
        let arming = Arc::new(());
        let mut next_tick = Instant::now();
        let mut link = None;
        while !status.is_closed() {
            let now = Instant::now();
            let previous = std::mem::replace(&mut link, status.link());
            let lapse = status.lease_remaining().map(|remaining| now + remaining);
            status.leases.report_losses();
            if link.is_some() {
                core.pool.resume();
            }
            if now >= next_tick || link != previous {
                next_tick = now + TICK;
                core.directories.sweep_soon(core);
                if let Some(link) = link.filter(|_| Arc::strong_count(&arming) == 1) {
                    guard_own_nodes(core, link.connection, &arming);
                }
            }
            let timer = self.run_timers(now);

            self.dormant.store(true, SeqCst);
            let busy = status.has_nodes() || core.directories.has_idle();
            self.dormant.store(!busy, SeqCst);
            let wakes = [timer, busy.then_some(next_tick), lapse.filter(|_| busy)];
            self.bell.sleep(wakes.into_iter().flatten().min());
        }
    }

    pub(super) fn run_all_timers(&self) {
        let timers = std::mem::take(&mut *self.timers.lock());
        timers.into_values().flatten().for_each(|timer| timer());
    }

    /// Returns when the next one is due.
    fn run_timers(&self, now: Instant) -> Option<Instant> {
        loop {
            let mut timers = self.timers.lock();
            let first = timers.first_entry()?;
            if *first.key() > now {
                return Some(*first.key());
            }
            let due = first.remove();
            drop(timers);
            due.into_iter().for_each(|timer| timer());
        }
    }
}

/// Watches our own contenders, so that we notice when someone else deletes one.
fn guard_own_nodes(core: &Arc<Core>, connection: u64, arming: &Arc<()>) {
    let Some(cutoff) = Instant::now().checked_sub(TICK) else {
        return;
    };
    for paths in core
        .status
        .watches
        .unguarded(connection, cutoff)
        .chunks(WATCHES_AT_ONCE)
    {
        let watches: Vec<_> = paths
            .iter()
            .map(|path| Watch::new(core, path, WatchKind::Node, None))
            .collect();
        let arming = arming.clone();
        core.pool.chore(move |line| {
            let _ = &arming;
            Watch::arm(&watches, line)
        });
    }
}
