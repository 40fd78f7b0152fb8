//! `std::thread`, on the scheduler.

use std::io;
use std::panic::Location;
use std::sync::mpsc::RecvTimeoutError;
pub use std::thread::panicking;

use crate::channel::{Receiver, bounded};
use crate::scheduler::{block, now, start};
use crate::time::Duration;

pub struct JoinHandle<T>(Receiver<T>);

impl<T> JoinHandle<T> {
    pub fn join(self) -> Result<T, RecvTimeoutError> {
        self.0.recv()
    }
}

#[derive(Default)]
pub struct Builder(String);

impl Builder {
    pub fn new() -> Builder {
        Builder::default()
    }

    pub fn name(self, name: String) -> Builder {
        Builder(name)
    }

    pub fn spawn<T: Send + 'static>(
        self,
        body: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<JoinHandle<T>> {
        let (sender, receiver) = bounded(1);
        start(self.0, move || drop(sender.send(body())));
        Ok(JoinHandle(receiver))
    }
}

/// The report of a hang names the thread by where it was spawned.
#[track_caller]
pub fn spawn<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    Builder(Location::caller().to_string()).spawn(body).unwrap()
}

pub fn sleep(time: Duration) {
    block(&time, Some(now() + time));
}
