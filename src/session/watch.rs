//! One thread's interest in one node. The last to lose interest removes the server's watch.

use std::ops::Deref;
use std::sync::Arc;

use super::call::{Call, Step};
use super::core::Session;
use super::watch_table::Watched;
use crate::parker::Parker;
use crate::zk::{Epoch, Fault, Order, Reply, Request, WatchKind};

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
        let parker = Some((call.parker.clone(), call.is_patient()));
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
            Some(node) => (self.watched).finish_arming(seen.connection, seen.generation, node),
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
    pub(crate) fn arm(call: &Call<'_>, epoch: Epoch, watches: &[Watch]) -> Step<()> {
        let unarmed = (watches.iter()).filter(|watch| watch.needs_arming(epoch.connection));
        let (mut requests, seen): (Vec<_>, Vec<_>) = unarmed
            .map(|watch| (watch.begin_arming(epoch), watch))
            .map(|((request, seen), watch)| (request, (watch, seen)))
            .unzip();
        if requests.is_empty() {
            return Ok(());
        }
        // The first is the predecessor's, and goes the way of a single request.
        let first = requests.remove(0);
        let others = call.send(epoch, requests);
        let replies = [call.ask_one(epoch, first)?].into_iter();
        for ((watch, seen), reply) in seen.into_iter().zip(replies.chain(call.wait(others)?)) {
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
        (self.session.epoch()).is_some_and(|now| now.connection != connection)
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
        (session.status.watches).leave(&self.watched, self.parker.as_ref(), |connection| {
            // In a later epoch the watch has gone already.
            if let Some(epoch) = session.epoch().filter(|now| now.connection == connection) {
                let (path, kind) = (self.path.clone(), self.kind);
                let requests = [Request::RemoveWatch { path, kind }];
                drop((session.link).send(epoch, requests, Order::Strict, &Arc::default()));
            }
        });
    }
}
