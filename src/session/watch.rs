//! One thread's interest in one node. The last to lose interest removes the server's watch.

use std::ops::Deref;
use std::sync::Arc;

use super::call::{Call, Step};
use super::core::Session;
use super::watch_table::Watched;
use crate::parker::Parker;
use crate::zk::{Epoch, Fault, Reply, Request, WatchKind};

pub(crate) struct Watch {
    session: Arc<Session>,
    pub watched: Arc<Watched>,
    parker: Option<Arc<Parker>>,
}

/// The moment just before a request that sets a watch.
#[derive(Clone, Copy)]
pub(crate) struct Seen {
    connection: u64,
    generation: u64,
}

impl Watch {
    /// Sends nothing yet. The call is woken whenever the node must be looked at again.
    pub(crate) fn new(call: &Call<'_>, path: &Arc<str>, kind: WatchKind) -> Watch {
        let parker = Some(call.parker.clone());
        Watch {
            session: call.session.clone(),
            watched: call.session.status.watches.join(path, kind, parker),
            parker: Some(call.parker.clone()),
        }
    }

    /// A watch that wakes nobody.
    pub(crate) fn silent(session: &Arc<Session>, path: &Arc<str>) -> Watch {
        Watch {
            session: session.clone(),
            watched: session.status.watches.join(path, WatchKind::Node, None),
            parker: None,
        }
    }

    /// Stands for a watch that the server still has, so that the last user removes it.
    pub(super) fn left_over(
        session: &Arc<Session>,
        path: &Arc<str>,
        kind: WatchKind,
        epoch: Epoch,
    ) -> Watch {
        let watch = Watch {
            session: session.clone(),
            watched: session.status.watches.join(path, kind, None),
            parker: None,
        };
        watch.begin(epoch, true);
        watch
    }

    /// From now on it wakes `parker`, and no longer the call that made it.
    pub(crate) fn hand_to(&mut self, parker: &Arc<Parker>) {
        let earlier = self.parker.replace(parker.clone());
        self.watched.replace_parker(earlier.as_ref(), Some(parker));
    }

    /// Whether the server still has the watch that was set at `seen`, and no event has come of it.
    pub(crate) fn is_current(&self, seen: Seen) -> bool {
        self.session.epoch().is_some() && !self.has_changed(seen)
    }

    /// A request that sets this watch whether or not the node exists, or lists its children.
    pub(crate) fn request(&self, epoch: Epoch) -> (Request, Seen) {
        let (path, watch) = (self.path.clone(), true);
        match self.kind {
            WatchKind::Node => (Request::Exists { path, watch }, self.begin(epoch, true)),
            WatchKind::Children => (Request::Children { path, watch }, self.begin(epoch, false)),
        }
    }

    /// A request that watches a contender. Give its reply to [`finish_arming`](Self::finish_arming).
    pub(crate) fn begin_arming(&self, epoch: Epoch) -> (Request, Seen) {
        let (path, watch) = (self.path.clone(), true);
        (Request::Get { path, watch }, self.begin(epoch, false))
    }

    fn begin(&self, epoch: Epoch, even_absent: bool) -> Seen {
        let (watches, connection) = (&self.session.status.watches, epoch.connection);
        Seen {
            connection,
            generation: watches.begin_arming(&self.watched, connection, even_absent),
        }
    }

    pub(crate) fn finish_arming(&self, seen: Seen, reply: Reply) -> Result<(), Fault> {
        let status = &self.session.status;
        let has_news = match reply.node()? {
            Some(node) => self
                .watched
                .finish_arming(seen.connection, seen.generation, node),
            None => {
                status.watches.mark_gone(&self.watched);
                true
            }
        };
        if has_news && self.is_own() {
            status.alert_nodes();
        }
        Ok(())
    }

    /// Makes sure, in one round trip, that the deletion of each of these contenders will be
    /// noticed. Any that has gone already shows as gone on return.
    ///
    /// The last is read first. A waiter puts its own node there: a server that shows that node has
    /// applied every earlier create, so it cannot call a blocker missing that it has yet to hear of.
    pub(crate) fn arm(call: &Call<'_>, epoch: Epoch, watches: &[Watch]) -> Step<()> {
        let mut requests = Vec::new();
        let mut seen = Vec::new();
        for watch in watches.iter().rev() {
            if watch.needs_arming(epoch.connection) {
                let (request, moment) = watch.begin_arming(epoch);
                requests.push(request);
                seen.push((watch, moment));
            }
        }
        // The predecessor's goes the way of a single request.
        let Some(nearest) = requests.pop() else {
            return Ok(());
        };
        let others = call.send(epoch, requests);
        let nearest = call.ask_one(epoch, nearest)?;
        let mut replies = call.wait(others)?;
        replies.push(nearest);
        for ((watch, seen), reply) in seen.into_iter().zip(replies) {
            watch.finish_arming(seen, reply)?;
        }
        Ok(())
    }

    /// Whether a read is out of date. While there is no connection, a new one would be no use.
    pub(crate) fn has_changed(&self, seen: Seen) -> bool {
        self.is_gone() || self.generation() != seen.generation || self.is_past(seen.connection)
    }

    /// Whether a watch that was armed in `epoch` has fired since, or has ended with the epoch.
    pub(crate) fn has_fired(&self, epoch: Epoch) -> bool {
        self.is_gone() || self.needs_arming(epoch.connection) || self.is_past(epoch.connection)
    }

    fn is_past(&self, connection: u64) -> bool {
        self.session
            .epoch()
            .is_some_and(|now| now.connection != connection)
    }
}

impl Deref for Watch {
    type Target = Watched;

    fn deref(&self) -> &Watched {
        &self.watched
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let session = &self.session;
        session
            .status
            .watches
            .leave(&self.watched, self.parker.as_ref(), |connection| {
                // In a later epoch the watch has gone already.
                if let Some(epoch) = session.epoch().filter(|now| now.connection == connection) {
                    session
                        .unwatching
                        .begin(session, epoch, &self.path, self.kind);
                }
            });
    }
}
