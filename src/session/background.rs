//! The thread that acts on time and runs the clean-ups. It never waits for the server or runs the
//! user's code, so the news that a lease has ended is never late.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::cleanup::Runner;
use super::core::Session;
use super::directories::Sweep;
use super::orphans::Schedule;
use super::own_nodes::{Answers, WatchOwnNodes};
use super::reconfiguration::ReadMembers;
use crate::zk::Epoch;

/// How often the thread looks around while the client has nodes or directories. A node gets a
/// watch once it is this old.
const TICK: Duration = Duration::from_millis(200);

pub(super) struct Background {
    session: Arc<Session>,
    runner: Runner,
    orphans: Schedule,
    members: Option<ReadMembers>,
    epoch: Option<Epoch>,
    next_tick: Instant,
    /// When the leases lapse, unless they are renewed.
    lapse: Option<Instant>,
}

impl Background {
    pub(super) fn run(session: Arc<Session>) {
        let mut background = Background {
            session: session.clone(),
            runner: Runner::default(),
            orphans: Schedule::default(),
            members: ReadMembers::new(&session),
            epoch: None,
            next_tick: Instant::now(),
            lapse: None,
        };
        while let Some(alarm) = background.do_what_is_due() {
            session.status.background.park(alarm);
        }
        session.cleanups.close();
    }

    /// Returns when to come back, if ever, or `None` when the thread's work is over.
    fn do_what_is_due(&mut self) -> Option<Option<Instant>> {
        let session = self.session.clone();
        let (status, now) = (&session.status, Instant::now());
        // Read first: whatever a close leaves to do has been queued by the time it is set.
        let ends_by = *session.ends_by.lock();
        let previous = std::mem::replace(&mut self.epoch, session.epoch());
        let is_tick = now >= self.next_tick || self.epoch != previous;
        if is_tick {
            self.next_tick = now + TICK;
        }
        if status.nodes_need_a_look.swap(false, SeqCst) || is_tick {
            self.look_after_nodes();
        }
        let next_lapse = status.leases.remaining().map(|left| now + left);
        let expected = std::mem::replace(&mut self.lapse, next_lapse);
        let has_lapsed = expected.is_some_and(|lapse| lapse <= now || next_lapse.is_none());
        if status.leases_need_a_look.swap(false, SeqCst) || has_lapsed || is_tick {
            status.leases.tell_listeners();
        }
        session.unwatching.take_replies(&session);
        let timer = session.timers.run_due(now);

        for cleanup in session.cleanups.take() {
            self.runner.start(cleanup);
        }
        if let Some(search) = self
            .epoch
            .and_then(|epoch| self.orphans.due(&session, epoch))
        {
            self.runner.start_once("orphans", search);
        }
        if let (Some(members), Some(epoch)) = (&self.members, self.epoch)
            && members.is_due(epoch)
        {
            self.runner.start_once("members", members.clone());
        }
        if (is_tick || ends_by.is_some()) && session.directories.has_idle() {
            self.runner.start_once("sweep", Sweep::new(&session));
        }
        let back_off = self
            .runner
            .advance(&session.link, self.epoch, &status.background);

        if let Some(end) = ends_by {
            let is_done = self.runner.is_idle() && !session.directories.has_idle();
            let alarm = if self.runner.is_idle() {
                now
            } else {
                back_off.map_or(end, |it| it.min(end))
            };
            return (!is_done && self.epoch.is_some() && now < end).then_some(Some(alarm));
        }
        // Set before the look, so that a node which comes just after it finds the thread dormant.
        session.is_dormant.store(true, SeqCst);
        let is_busy = !status.nodes.is_empty() || session.directories.has_idle();
        session.is_dormant.store(!is_busy, SeqCst);
        let tick = is_busy.then_some(self.next_tick);
        let search = self.epoch.and(self.orphans.next());
        let alarms = [timer, back_off, search, tick, tick.and(self.lapse)];
        Some(alarms.into_iter().flatten().min())
    }

    fn look_after_nodes(&mut self) {
        let session = &self.session;
        if self.epoch.is_some() && !session.status.nodes.is_empty() {
            self.runner.start(Box::new(Answers::collect(session)));
            self.runner
                .start_once("watches", WatchOwnNodes::new(session, TICK));
            // An evicted holder must hear of it before its answer goes out.
            session.status.leases_need_a_look.store(true, SeqCst);
        }
    }
}
