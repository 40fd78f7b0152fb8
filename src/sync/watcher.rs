//! Following a stored value, or who holds a lock, without taking the lock.

use std::fmt;

use super::value::Decode;
use crate::client::Client;
use crate::error::Result;
use crate::path::LockPath;
use crate::recipe::{Bytes, Contender, Follower, Holder, StoredBytes};
use crate::session::Call;
use crate::wait::Wait;

/// Follows a lock's stored value, or its holder, without taking the lock. It needs only READ.
///
/// It has no thread, and has a watch on the server only while [`changed`](Watcher::changed) runs.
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

/// `last` is what `changed` last saw, once it has been called.
enum Source<T> {
    #[cfg_attr(not(feature = "serde"), expect(dead_code))]
    Value {
        initial: Bytes,
        decode: Decode<T>,
        follower: Follower<StoredBytes>,
        last: Option<Bytes>,
    },
    Holder {
        /// `T` is what this returns: the same type.
        identity: fn(Option<Contender>) -> T,
        follower: Follower<Holder>,
        last: Option<Option<Contender>>,
    },
}

impl Watcher<Option<Contender>> {
    pub(super) fn of_holder(client: &Client, path: LockPath) -> Self {
        let (identity, last) = (std::convert::identity, None);
        Watcher {
            path,
            source: Source::Holder {
                identity,
                follower: Follower::default(),
                last,
            },
            client: client.clone(),
        }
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
        let last = None;
        Watcher {
            path: path.clone(),
            source: Source::Value {
                initial,
                decode,
                follower: Follower::default(),
                last,
            },
            client: client.clone(),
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
        let (session, path) = (self.client.session(), &self.path);
        match &mut self.source {
            Source::Value {
                initial,
                decode,
                follower,
                last,
            } => {
                let is_news =
                    |stored: &StoredBytes| last.as_ref() != stored.get().or(Some(initial));
                Call::run(session, "watcher", path, &wait, |call| {
                    follower.await_news(call, is_news)
                })?;
                decode(
                    last.insert(follower.subject.get().unwrap_or(initial).clone()),
                    path,
                )
            }
            Source::Holder {
                identity,
                follower,
                last,
            } => {
                let is_news = |holder: &Holder| last.as_ref() != Some(&holder.0);
                Call::run(session, "watcher", path, &wait, |call| {
                    follower.await_news(call, is_news)
                })?;
                Ok(identity(last.insert(follower.subject.0.clone()).clone()))
            }
        }
    }
}

impl<T> fmt::Debug for Watcher<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Watcher").field("path", &self.path)).finish_non_exhaustive()
    }
}
