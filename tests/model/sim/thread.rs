//! `std::thread`, on the scheduler.

use std::io;
use std::panic::Location;
use std::sync::mpsc::RecvTimeoutError;
pub use std::thread::{current, panicking};

use crate::channel::{Receiver, bounded};
use crate::scheduler::{Process, block, in_true_time, now, start};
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
        Ok(spawn_in(Process::current(), self.0, body))
    }
}

pub fn spawn_in<T: Send + 'static>(
    process: Process,
    name: String,
    body: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    let (sender, receiver) = bounded(1);
    start(name, process, move || drop(sender.send(body())));
    JoinHandle(receiver)
}

/// The report of a hang names the thread by where it was spawned.
#[track_caller]
pub fn spawn<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    Builder(Location::caller().to_string()).spawn(body).unwrap()
}

pub fn sleep(time: Duration) {
    block(&time, Some(in_true_time(now() + time)));
}
