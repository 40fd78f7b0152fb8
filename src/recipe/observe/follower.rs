//! Keeps a view of something up to date, and waits for it to change.

use std::sync::Arc;

use crate::error::Result;
use crate::session::{Call, Seen, Step, Watch};
use crate::zk::{Epoch, Request, WatchKind};

const UNCHANGED: &str = "nothing has changed";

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
        let mut watches;
        loop {
            watches = call.retry(|epoch| {
                let mut watches = Watches::default();
                let caught_up = call.send(epoch, catch_up.clone());
                self.subject.look(call, epoch, &mut watches)?;
                call.wait(caught_up)?;
                Ok(watches)
            })?;
            (catch_up, self.has_caught_up) = (None, true);
            if is_news(&self.subject) {
                return Ok(());
            }
            call.await_rival(UNCHANGED, || watches.have_fired().then_some(()))?;
        }
    }
}
