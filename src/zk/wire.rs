//! The current connection and its socket, which the driver and the callers share.
//!
//! A caller writes its requests to the socket itself, which spares it a hop to the driver's thread.
//! The socket never blocks, so nobody holds the lock for long.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use super::connection::Connection;
use super::network::Socket;
use super::observer::Epoch;
use super::pending::Pending;
use super::request::Request;
use crate::clock::{self, Moment};
use crate::parker::Parker;

#[derive(Default)]
pub(super) struct Wire(pub Mutex<Option<Open>>);

pub(super) struct Open {
    pub connection: Connection,
    pub socket: Box<dyn Socket>,
    /// The last write left something in the outbox.
    is_full: bool,
}

/// Whether the large reads among some requests depend on each other.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    /// The server executes the requests in the order given. Large reads must come last.
    Strict,
    /// The same, but a large read may be overtaken by any request behind it.
    Loose,
}

impl Open {
    pub(super) fn new(connection: Connection, socket: Box<dyn Socket>) -> Open {
        Open {
            connection,
            socket,
            is_full: false,
        }
    }

    pub(super) fn flush(&mut self, now: Moment) -> io::Result<()> {
        self.connection.advance(now);
        let outbox = self.connection.outbox();
        let before = outbox.len();
        self.socket.write(outbox)?;
        let after = outbox.len();
        // A socket that was full has room again only if the server has taken some bytes.
        if std::mem::replace(&mut self.is_full, after > 0) && after < before {
            self.connection.note_progress(now);
        }
        Ok(())
    }
}

impl Wire {
    /// Sends the requests if `epoch` is still the current one. Otherwise they are `Interrupted`.
    pub(super) fn send(
        &self,
        epoch: Epoch,
        requests: impl ExactSizeIterator<Item = Request>,
        order: Order,
        parker: &Arc<Parker>,
    ) -> Pending {
        let pending = Pending::new(requests.len(), parker);
        let requests = requests.enumerate();
        let requests = requests.map(|(index, request)| (request, pending.recipient(index)));
        match &mut *self.0.lock() {
            Some(open) if open.connection.live_epoch() == Some(epoch) => {
                match order {
                    Order::Strict => open.connection.push(requests),
                    Order::Loose => requests.for_each(|one| open.connection.push([one])),
                }
                // The driver finds the same error when it next reads or writes.
                let _ = open.flush(clock::now());
            }
            _ => requests.for_each(drop),
        }
        pending
    }
}
