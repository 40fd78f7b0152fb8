//! Keeps a view of something up to date, and waits for it to change.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

use crate::error::Result;
use crate::parker::Parker;
use crate::session::{Call, Seen, Session, Step, Watch};
use crate::zk::{Epoch, Request, WatchKind};

const UNCHANGED: &str = "nothing has changed";
/// After a look that failed, a bell rings this much later, so that a loop on it neither stops nor spins.
const RETRY: Duration = Duration::from_secs(1);

/// Something that can be followed. It keeps what it last saw, so that it need not fetch that again.
pub(crate) trait Subject {
    /// Reads the present state, behind the watches that will tell of its next change.
    fn look(&mut self, call: &Call<'_>, epoch: Epoch, watches: &mut Watches) -> Step<()>;
}

/// The watches that one look has set.
#[derive(Default)]
pub(crate) struct Watches {
    set: Vec<(Watch, Seen)>,
    /// The look saw something that it could not watch, so it is out of date already.
    pub(super) is_incomplete: bool,
}

impl Watches {
    /// A request that watches a node whether or not it exists, or lists and watches its children.
    pub(super) fn add(
        &mut self,
        call: &Call<'_>,
        epoch: Epoch,
        path: &Arc<str>,
        kind: WatchKind,
    ) -> Request {
        let watch = Watch::new(call, path, kind);
        let (request, seen) = watch.request(epoch);
        self.set.push((watch, seen));
        request
    }

    /// A request that reads a contender, and watches it if it is there.
    pub(super) fn add_contender(
        &mut self,
        call: &Call<'_>,
        epoch: Epoch,
        path: &Arc<str>,
    ) -> Request {
        let watch = Watch::new(call, path, WatchKind::Node);
        let (request, seen) = watch.begin_arming(epoch);
        self.set.push((watch, seen));
        request
    }

    fn are_current(&self) -> bool {
        !self.is_incomplete && self.set.iter().all(|(watch, seen)| watch.is_current(*seen))
    }

    fn have_fired(&self) -> bool {
        self.is_incomplete
            || self
                .set
                .iter()
                .any(|(watch, seen)| watch.has_changed(*seen))
    }
}

#[derive(Default)]
pub(crate) struct Follower<S> {
    pub subject: S,
    has_caught_up: bool,
    /// With one, the watches stay set between calls.
    bell: OnceLock<Bell>,
}

/// Keeps the watches of the latest look, and rings when that may be out of date.
struct Bell {
    session: Arc<Session>,
    parker: Arc<Parker>,
    rings: Receiver<()>,
    /// `None` unless the latest call ended with a complete look.
    watches: Option<Watches>,
}

impl<S: Subject> Follower<S> {
    /// Returns once `is_news` accepts the subject's state.
    pub(crate) fn await_news(
        &mut self,
        call: &Call<'_>,
        is_news: impl Fn(&S) -> bool,
    ) -> Result<()> {
        // A lagging server might not show a change that was made before this call. Only the first
        // call spends a logged write on ruling that out, as a thousand watchers would each spend one
        // on every change. A sync does as well, unless the server's leader has just been deposed.
        let mut catch_up = Some(if self.has_caught_up {
            Request::Sync
        } else {
            Request::catch_up()
        });
        // Kept until the next look has its own, so that the server's watch is not removed between.
        let mut watches = self.bell.get_mut().and_then(|bell| bell.watches.take());
        let result = loop {
            let look = call.retry(|epoch| {
                let mut watches = Watches::default();
                let caught_up = call.send(epoch, catch_up.clone());
                self.subject.look(call, epoch, &mut watches)?;
                call.wait(caught_up)?;
                Ok(watches)
            });
            let watches = match look {
                Ok(new) => watches.insert(new),
                Err(error) => {
                    watches = None;
                    break Err(error);
                }
            };
            (catch_up, self.has_caught_up) = (None, true);
            if is_news(&self.subject) {
                break Ok(());
            }
            if let Err(error) = call.await_rival(UNCHANGED, || watches.have_fired().then_some(())) {
                break Err(error);
            }
        };
        if let Some(bell) = self.bell.get_mut() {
            bell.keep(watches);
        }
        result
    }

    /// Brings the subject up to date. That takes no request while the watches of the last look stand.
    pub(crate) fn refresh(&mut self, call: &Call<'_>) -> Result<()> {
        let watches = self.bell(call.session).watches.as_ref();
        if watches.is_some_and(Watches::are_current) {
            return Ok(());
        }
        self.await_news(call, |_| true)
    }

    /// Has a message whenever the subject may be out of date.
    pub(crate) fn rings(&self, session: &Arc<Session>) -> Receiver<()> {
        self.bell(session).rings.clone()
    }

    /// A call that has failed may have taken a message without looking, so there must be another.
    pub(crate) fn note_failure(&self) {
        let Some(bell) = self.bell.get() else {
            return;
        };
        if bell.session.process.has_forked() || bell.session.status.connection.is_closed() {
            return;
        }
        if bell.watches.as_ref().is_none_or(Watches::have_fired) {
            let parker = bell.parker.clone();
            bell.session
                .at(Instant::now() + RETRY, move || parker.unpark());
        }
    }

    fn bell(&self, session: &Arc<Session>) -> &Bell {
        crate::sync::get_or_race(&self.bell, || Bell::new(session))
    }
}

impl Bell {
    /// It rings at once, since nothing is being watched yet.
    fn new(session: &Arc<Session>) -> Bell {
        let (sender, rings) = crossbeam_channel::bounded(1);
        let parker = Arc::new(Parker::sending_to(sender));
        // Watches end with their connection.
        if !session.process.has_forked() {
            session.status.parkers.add(&parker);
        }
        parker.unpark();
        Bell {
            session: session.clone(),
            parker,
            rings,
            watches: None,
        }
    }

    fn keep(&mut self, watches: Option<Watches>) {
        let Some(mut watches) = watches else {
            return;
        };
        // The look has covered whatever rang before it. What has happened since is checked below.
        let _ = self.rings.try_recv();
        for (watch, _) in &mut watches.set {
            watch.hand_to(&self.parker);
        }
        if watches.have_fired() || self.session.status.connection.is_closed() {
            self.parker.unpark();
        }
        self.watches = Some(watches);
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        if self.session.process.has_forked() {
            // Removing them would write to the parent's connection.
            std::mem::forget(self.watches.take());
        } else {
            self.session.status.parkers.remove(&self.parker);
        }
    }
}
