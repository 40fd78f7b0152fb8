//! Finds out whether the server at a learned address is of our ensemble, when it cannot show that
//! by resuming our session.
//!
//! ZooKeeper gives an ensemble no name, and a session's password follows from its id in the same
//! way everywhere. The nearest thing is the list of members with its version, which only a session
//! can read. So this opens one, reads the list, and closes the session again. Its connection is
//! never put on the wire, so no caller's request can reach it.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use super::config::Config;
use super::connection::{Connection, History, Notice, Stake};
use super::jute::Inbox;
use super::membership::{MEMBERSHIP_PATH, Membership};
use super::network::Opened;
use super::pending::Pending;
use super::reply::Reply;
use super::request::Request;
use super::wire::Open;
use crate::clock::{self, Moment};

/// The handshake, the login, the first write and the read.
const STEPS: u32 = 4;

pub(super) struct Vetting {
    open: Open,
    inbox: Inbox,
    known: Membership,
    /// The read of the list, once it has been sent.
    read: Option<Pending>,
    shows_our_list: Option<bool>,
    is_closed: bool,
    step_timeout: Duration,
    /// A pause of the process can take it past this, and its finding is then out of date.
    deadline: Moment,
}

impl Vetting {
    pub(super) fn new(
        config: &Arc<Config>,
        known: &Membership,
        opened: Opened,
        step_timeout: Duration,
        now: Moment,
    ) -> Vetting {
        // A server that has not come as far as our list hangs up, and opens no session at all.
        let (blank, zxid_seen) = (History::default(), known.version);
        let connection = Connection::new(config, &blank, zxid_seen, opened.sasl, step_timeout, now);
        Vetting {
            open: Open::new(connection, opened.socket),
            inbox: Inbox::default(),
            known: known.clone(),
            read: None,
            shows_our_list: None,
            is_closed: false,
            step_timeout,
            deadline: now + step_timeout * STEPS,
        }
    }

    /// Sends what is due, and returns when to come back.
    pub(super) fn tend(&mut self, now: Moment, looked: Moment) -> io::Result<Moment> {
        if self.deadline <= now {
            return Err(ErrorKind::TimedOut.into());
        }
        let alarm = self.open.connection.tick(now, looked, Stake::Nothing)?;
        self.open.flush(now)?;
        Ok(alarm.min(self.deadline))
    }

    /// Reads from the socket, and returns whether it may have more. Like any connection this one
    /// ends in an error, after which [`is_ours`](Self::is_ours) has the finding.
    pub(super) fn read(&mut self) -> io::Result<bool> {
        let has_more = self.open.socket.read(&mut self.inbox.bytes);
        let (now, mut notices) = (clock::now(), Vec::new());
        while let Some(frame) = self.inbox.next_frame()? {
            self.open.connection.note_progress(now);
            self.open.connection.receive(frame, now, &mut notices)?;
        }
        for notice in notices {
            match notice {
                Notice::Connected(_) => {
                    self.read = Some(ask_for_list(&mut self.open.connection, now))
                }
                Notice::Reply(recipients, reply) => {
                    for recipient in recipients {
                        recipient.deliver(reply.clone());
                    }
                }
                Notice::SessionClosed => {
                    self.is_closed = true;
                    return Err(io::Error::other("the session was closed"));
                }
                _ => {}
            }
        }
        self.judge_list(now)?;
        has_more
    }

    /// `None` if the server did not answer in time.
    pub(super) fn is_ours(&self, now: Moment) -> Option<bool> {
        // A server that went away before it answered the close may have left its address to another.
        let counts = |&is_ours: &bool| now < self.deadline && (self.is_closed || !is_ours);
        self.shows_our_list.filter(counts)
    }

    fn judge_list(&mut self, now: Moment) -> io::Result<()> {
        let replies = self.read.as_ref().and_then(Pending::take);
        let Some(reply) = replies.and_then(|mut replies| replies.pop()) else {
            return Ok(());
        };
        self.read = None;
        // A server that is too busy to answer has said nothing about its ensemble.
        if !reply.is_transient() {
            self.shows_our_list = Some(list_in(reply).as_ref() == Some(&self.known));
        }
        self.deadline = now + self.step_timeout;
        self.open.connection.close_session(now);
        self.open.flush(now)
    }
}

/// Reads the list of members on a live connection, for the driver itself.
pub(super) fn ask_for_list(connection: &mut Connection, now: Moment) -> Pending {
    let read = Pending::new(1, &Arc::default());
    connection.push([(Request::get(MEMBERSHIP_PATH.into()), read.recipient(0))]);
    connection.advance(now);
    read
}

pub(super) fn list_in(reply: Reply) -> Option<Membership> {
    Membership::parse(&reply.node().ok()??.data)
}
