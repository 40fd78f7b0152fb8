//! Every way to hold a zklock lock, behind one call.

use std::sync::LazyLock;
use std::time::Duration;

use zklock::{Client, ErrorKind, Wait, ZkMutex, ZkReentrantMutex, ZkRwLock, ZkSemaphore};

use crate::common::{PATIENCE, server};

pub static CLIENT: LazyLock<Client> = LazyLock::new(|| {
    let builder = Client::builder(server().address()).identity("zklock");
    builder.session_timeout(PATIENCE).connect().unwrap()
});

#[derive(Clone, Copy, Debug)]
pub enum Ours {
    Mutex,
    ReentrantMutex,
    Reader,
    Writer,
    /// One permit out of so many.
    Permit(usize),
}

impl Ours {
    pub fn hold<T>(self, path: &str, section: impl FnOnce() -> T) -> T {
        self.hold_within(PATIENCE, path, section).unwrap()
    }

    pub fn can_enter(self, path: &str) -> bool {
        let outcome = self.hold_within(Duration::ZERO, path, || ());
        let taken = |error: zklock::Error| assert_eq!(error.kind(), ErrorKind::TimedOut, "{error}");
        outcome.map_err(taken).is_ok()
    }

    fn hold_within<T>(
        self,
        timeout: Duration,
        path: &str,
        section: impl FnOnce() -> T,
    ) -> zklock::Result<T> {
        let wait = Wait::timeout(timeout);
        match self {
            Ours::Mutex => under(ZkMutex::new(&CLIENT, path, ())?.lock_with(wait), section),
            Ours::ReentrantMutex => under(
                ZkReentrantMutex::new(&CLIENT, path, ())?.lock_with(wait),
                section,
            ),
            Ours::Reader => under(ZkRwLock::new(&CLIENT, path, ())?.read_with(wait), section),
            Ours::Writer => under(ZkRwLock::new(&CLIENT, path, ())?.write_with(wait), section),
            Ours::Permit(permits) => under(
                ZkSemaphore::new(&CLIENT, path, permits)?.acquire_with(wait),
                section,
            ),
        }
    }
}

fn under<G, T>(guard: zklock::Result<G>, section: impl FnOnce() -> T) -> zklock::Result<T> {
    guard.map(|_held| section())
}
