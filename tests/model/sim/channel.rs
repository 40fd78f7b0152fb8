//! `crossbeam_channel`, for senders that never have to wait.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, SendError, TryRecvError};

use crate::lock::{Condvar, Mutex};
use crate::time::{Duration, Instant};

struct Channel<T> {
    capacity: usize,
    /// The messages, and whether every sender has gone.
    state: Mutex<(VecDeque<T>, bool)>,
    changed: Condvar,
}

pub struct Receiver<T>(Arc<Channel<T>>);

pub struct Sender<T>(Arc<Senders<T>>);

struct Senders<T>(Arc<Channel<T>>);

pub fn bounded<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    let channel = Arc::new(Channel {
        capacity,
        state: Mutex::default(),
        changed: Condvar::new(),
    });
    (Sender(Senders(channel.clone()).into()), Receiver(channel))
}

pub fn unbounded<T>() -> (Sender<T>, Receiver<T>) {
    bounded(usize::MAX)
}

impl<T> Sender<T> {
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        let channel = &self.0.0;
        let mut state = channel.state.lock();
        if Arc::strong_count(channel) == 1 {
            return Err(SendError(message));
        }
        assert!(state.0.len() < channel.capacity, "the send would block");
        state.0.push_back(message);
        channel.changed.notify_all();
        Ok(())
    }

    pub fn try_send(&self, message: T) -> Result<(), SendError<T>> {
        let channel = &self.0.0;
        let mut state = channel.state.lock();
        if state.0.len() == channel.capacity {
            return Err(SendError(message));
        }
        state.0.push_back(message);
        channel.changed.notify_all();
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.0.0.state.lock().0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Sender(self.0.clone())
    }
}

impl<T> Clone for Receiver<T> {
    fn clone(&self) -> Self {
        Receiver(self.0.clone())
    }
}

impl<T> Drop for Senders<T> {
    fn drop(&mut self) {
        self.0.state.lock().1 = true;
        self.0.changed.notify_all();
    }
}

impl<T> Receiver<T> {
    pub fn recv(&self) -> Result<T, RecvTimeoutError> {
        self.recv_timeout(Duration::from_secs(u32::MAX.into()))
    }

    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        self.recv_timeout(Duration::ZERO)
            .map_err(|error| match error {
                RecvTimeoutError::Timeout => TryRecvError::Empty,
                RecvTimeoutError::Disconnected => TryRecvError::Disconnected,
            })
    }

    pub fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvTimeoutError> {
        self.recv_deadline(Instant::now() + timeout)
    }

    pub fn recv_deadline(&self, deadline: Instant) -> Result<T, RecvTimeoutError> {
        let mut state = self.0.state.lock();
        loop {
            match state.0.pop_front() {
                Some(message) => return Ok(message),
                None if state.1 => return Err(RecvTimeoutError::Disconnected),
                None if deadline <= Instant::now() => return Err(RecvTimeoutError::Timeout),
                None => self.0.changed.wait_until(&mut state, deadline),
            };
        }
    }
}

impl<T> Iterator for Receiver<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.recv().ok()
    }
}
