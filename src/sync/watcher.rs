//! Following a stored value, or who holds a lock, without taking the lock.

use std::convert::identity;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};

use crossbeam_channel::Receiver;

use super::value::Decode;
use crate::client::Client;
use crate::error::Result;
use crate::path::LockPath;
use crate::recipe::{Bytes, Contender, Contenders, Follower, Holder, StoredBytes, Subject};
use crate::session::Call;
use crate::wait::Wait;

/// Follows a lock's stored value, its holder or its contenders, without taking the lock. It needs only
/// READ.
///
/// It has no thread. It has a watch on the server while [`changed`](Watcher::changed) runs, and keeps
/// that between calls once [`ready`](Watcher::ready) or [`current`](Watcher::current) has been used.
///
/// ```
/// use zklock::{Client, Wait, ZkMutex};
///
/// let client = Client::in_memory();
/// let level = ZkMutex::stored(&client, "/level", 1u8)?;
/// let mut watcher = level.watch();
/// assert_eq!(watcher.changed(Wait::forever())?, 1);
///
/// *level.lock()? = 2;
/// assert_eq!(watcher.changed(Wait::forever())?, 2);
/// assert!(watcher.changed(Wait::no_wait()).is_err());
/// # Ok::<(), zklock::Error>(())
/// ```
pub struct Watcher<T> {
    path: LockPath,
    source: Source<T>,
    client: Client,
}

/// A function called `convert` is the identity: it only shows that `T` is that type.
enum Source<T> {
    #[cfg_attr(not(feature = "serde"), expect(dead_code))]
    Value {
        view: View<StoredBytes, Bytes>,
        initial: Bytes,
        decode: Decode<T>,
    },
    Holder {
        view: View<Holder, Option<Contender>>,
        convert: fn(Option<Contender>) -> T,
    },
    Contenders {
        view: View<Contenders, Vec<Contender>>,
        convert: fn(Vec<Contender>) -> T,
    },
}

#[derive(Default)]
struct View<S, State> {
    follower: Follower<S>,
    /// What the last call returned.
    last: Option<State>,
}

/// One call of a watcher.
struct Query<'a> {
    client: &'a Client,
    path: &'a LockPath,
    wait: Wait,
    wants_news: bool,
}

impl<S: Subject, State: Clone + PartialEq> View<S, State> {
    fn answer(&mut self, query: &Query<'_>, state: impl Fn(&S) -> State) -> Result<State> {
        let View { follower, last } = self;
        let session = query.client.session();
        let result = Call::run(session, "watcher", query.path, &query.wait, |call| {
            if query.wants_news {
                follower.await_news(call, |subject| last.as_ref() != Some(&state(subject)))
            } else {
                follower.refresh(call)
            }
        });
        result.inspect_err(|_| follower.note_failure())?;
        Ok(last.insert(state(&follower.subject)).clone())
    }
}

impl Watcher<Option<Contender>> {
    pub(super) fn of_holder(client: &Client, path: LockPath) -> Self {
        let (view, convert) = (View::default(), identity);
        Watcher::new(client, path, Source::Holder { view, convert })
    }
}

impl Watcher<Vec<Contender>> {
    pub(super) fn of_contenders(client: &Client, path: LockPath) -> Self {
        let (view, convert) = (View::default(), identity);
        Watcher::new(client, path, Source::Contenders { view, convert })
    }
}

impl<T> Watcher<T> {
    #[cfg(feature = "serde")]
    pub(super) fn of_value(
        client: &Client,
        path: &LockPath,
        initial: Bytes,
        decode: Decode<T>,
    ) -> Self {
        let source = Source::Value {
            view: View::default(),
            initial,
            decode,
        };
        Watcher::new(client, path.clone(), source)
    }

    fn new(client: &Client, path: LockPath, source: Source<T>) -> Self {
        let client = client.clone();
        Watcher {
            path,
            source,
            client,
        }
    }

    /// The first call returns the current state. A later one waits for a state that differs from
    /// the last that was returned.
    ///
    /// It may skip states between, but never misses the last, across reconnects and expiries.
    ///
    /// # Errors
    ///
    /// - [`TimedOut`](crate::ErrorKind::TimedOut), [`Cancelled`](crate::ErrorKind::Cancelled) or
    ///   [`WouldBlock`](crate::ErrorKind::WouldBlock): nothing changed within `wait`.
    /// - [`InvalidData`](crate::ErrorKind::InvalidData): the stored value is not a `T`. The next
    ///   call waits for it to change.
    /// - [`Unavailable`](crate::ErrorKind::Unavailable),
    ///   [`PermissionDenied`](crate::ErrorKind::PermissionDenied),
    ///   [`Closed`](crate::ErrorKind::Closed).
    ///
    /// The watcher can be used again after any of them.
    pub fn changed(&mut self, wait: Wait) -> Result<T> {
        self.ask(wait, true)
    }

    /// The latest state, which makes this a cache. While the watch of its last call is set and has not
    /// fired, it asks no server.
    ///
    /// So it can lag behind another client's write by as long as the news takes to arrive, which on a
    /// network that has gone silent is until the client notices. Use `peek` where that matters. A later
    /// [`changed`](Self::changed) waits for a state that differs from this one.
    ///
    /// # Errors
    ///
    /// Those of `changed`, where `wait` limits only the wait for a server.
    pub fn current(&mut self, wait: Wait) -> Result<T> {
        self.ask(wait, false)
    }

    /// A channel that has a message whenever [`changed`](Self::changed) may have something new, so that a
    /// watcher fits in a `select!`. Every call returns the same channel.
    ///
    /// Answer each message with `changed` or [`current`](Self::current), which sets the watch for the
    /// next. There is one at the start, and one after a call that could not reach a server.
    ///
    /// ```
    /// use zklock::crossbeam_channel::select;
    /// use zklock::{Cancel, Client, Wait, ZkMutex};
    ///
    /// let level = ZkMutex::stored(&Client::in_memory(), "/level", 1u8)?;
    /// let (mut watcher, shutdown) = (level.watch(), Cancel::new());
    /// let (ready, stop) = (watcher.ready(), shutdown.cancelled());
    /// loop {
    ///     select! {
    ///         recv(ready) -> _ => match watcher.current(Wait::forever())? {
    ///             1 => *level.lock()? = 2,
    ///             _ => shutdown.cancel(),
    ///         },
    ///         recv(stop) -> _ => break,
    ///     }
    /// }
    /// # Ok::<(), zklock::Error>(())
    /// ```
    #[must_use]
    pub fn ready(&self) -> Receiver<()> {
        let session = self.client.session();
        match &self.source {
            Source::Value { view, .. } => view.follower.rings(session),
            Source::Holder { view, .. } => view.follower.rings(session),
            Source::Contenders { view, .. } => view.follower.rings(session),
        }
    }

    fn ask(&mut self, wait: Wait, wants_news: bool) -> Result<T> {
        let query = Query {
            client: &self.client,
            path: &self.path,
            wait,
            wants_news,
        };
        match &mut self.source {
            Source::Value {
                view,
                initial,
                decode,
            } => {
                let bytes =
                    view.answer(&query, |stored| stored.get().unwrap_or(initial).clone())?;
                decode(&bytes, &self.path)
            }
            Source::Holder { view, convert } => view.answer(&query, |it| it.0.clone()).map(convert),
            Source::Contenders { view, convert } => {
                view.answer(&query, |it| it.all.clone()).map(convert)
            }
        }
    }
}

impl<T> UnwindSafe for Watcher<T> {}
impl<T> RefUnwindSafe for Watcher<T> {}

impl<T> fmt::Debug for Watcher<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watcher")
            .field("path", &self.path)
            .finish_non_exhaustive()
    }
}
