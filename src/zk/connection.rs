//! One connection to one server, as a state machine. It touches no socket and reads no clock: the
//! driver hands it bytes and the time, and takes bytes and [`Notice`]s from it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::codec::{self, AUTH_XID, EVENT_XID, SessionKey, op};
use super::config::Config;
use super::fault::Fault;
use super::jute::{Frame, Reader, malformed};
use super::observer::Epoch;
use super::pending::Recipient;
use super::pipeline::{Answered, Pipeline};
use super::renewal::{Leader, Proof, Renewals, Trip};
use super::reply::{Change, Reply};
use super::request::Request;
use super::sasl::Exchange;
use crate::clock::Moment;

/// At this rate a lease always has over 0.45 of a timeout left: enough to outlast an outage of a
/// third, and reconnect.
const HEARTBEATS_PER_TIMEOUT: u32 = 16;
/// A client that only waits lets this many heartbeats pass between two that are writes. An election may
/// then cut it off for a third of a timeout, and its session still does not come into doubt.
const HEARTBEATS_PER_WRITE: u32 = 6;
/// A request of this size can take a slow link longer than the read timeout.
const LARGE_REQUEST: usize = 64 << 10;
const SASL_XID: i32 = 0;

pub(super) struct Connection {
    config: Arc<Config>,
    stage: Stage,
    /// The session to resume, until the handshake has been answered.
    resuming: Option<(SessionKey, Proof)>,
    sasl: Option<Exchange>,
    /// That of the connection before this one, until the handshake has been answered.
    epoch: Epoch,
    /// The timeout that this server granted, which may be longer than the epoch's.
    granted: Duration,
    pipeline: Pipeline,
    renewals: Renewals,
    /// That of the latest reply.
    last_zxid: i64,
    /// How long the latest heartbeat or create took.
    round_trip: Duration,
    opened: Moment,
    /// When bytes last arrived, or a full socket last took some more.
    last_progress: Moment,
    next_heartbeat: Moment,
    /// When the latest heartbeat that was a write was sent.
    last_written_heartbeat: Moment,
    /// When a caller's create or transaction was last committed.
    last_callers_write: Moment,
    /// How long each step before `Live` may take.
    step_timeout: Duration,
    /// The connection before this one timed out during a large request.
    has_slow_uplink: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Handshake,
    /// The server must hear nothing else until this exchange is over.
    Sasl,
    /// The first heartbeat is on its way through the quorum. A server may throttle one after the
    /// other, so this has an end, whatever it answers.
    CatchingUp {
        until: Moment,
    },
    Live,
    /// The server has been asked to end the session.
    Closing,
}

/// What the client has to lose with its session.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stake {
    Nothing,
    /// It has nodes, but holds no lock.
    Places,
    Leases,
}

/// What the driver must act on, in this order.
pub(super) enum Notice {
    Granted(SessionKey, Epoch),
    /// The server has no such session, or gives no new one.
    Refused,
    Connected(Epoch),
    Renewed(Epoch, Moment),
    Measured {
        took: Duration,
        is_heartbeat: bool,
    },
    Reply(Vec<Recipient>, Reply),
    Event(Arc<str>, Change),
    /// The server has no `/zookeeper`, so it is something else that speaks the protocol.
    NotZooKeeper,
    SessionClosed,
}

/// What a connection takes over from the ones before it.
#[derive(Clone, Default)]
pub(super) struct History {
    pub session: Option<SessionKey>,
    pub epoch: Epoch,
    pub has_slow_uplink: bool,
    proof: Proof,
    /// A server pairs a commit with a waiting request by session and xid alone. If two connections
    /// used the same xid, one that lags would answer the new request with the old one's result.
    last_xid: i32,
    /// A server that has not come this far hangs up, rather than judge a session that it may not
    /// have heard of.
    last_zxid: i64,
}

impl History {
    /// What a handshake can claim to have seen. A new session needs no such claim, as its creation
    /// brings the server up to date.
    pub(super) fn zxid_seen(&self) -> i64 {
        self.session.as_ref().map_or(0, |_| self.last_zxid)
    }

    /// Takes over from a connection that has ended, however far it got.
    pub(super) fn continue_from(&mut self, connection: &Connection) {
        self.last_xid = connection.pipeline.last_xid;
        self.last_zxid = connection.last_zxid;
        if connection.is_past_handshake() {
            self.proof = connection.renewals.proof();
        }
    }
}

impl Connection {
    /// Puts the handshake in the outbox.
    pub(super) fn new(
        config: &Arc<Config>,
        history: &History,
        zxid_seen: i64,
        sasl: Option<Exchange>,
        step_timeout: Duration,
        now: Moment,
    ) -> Connection {
        let blank = || SessionKey::blank(config.session_timeout);
        let wanted = history.session.clone().unwrap_or_else(blank);
        let mut pipeline = Pipeline::new(config, wanted.timeout, history.last_xid);
        codec::write_handshake(&mut pipeline.outbox, &wanted, zxid_seen);
        Connection {
            config: config.clone(),
            stage: Stage::Handshake,
            resuming: history.session.clone().map(|key| (key, history.proof)),
            sasl,
            epoch: history.epoch,
            granted: wanted.timeout,
            pipeline,
            renewals: Renewals::default(),
            last_zxid: history.zxid_seen(),
            round_trip: Duration::ZERO,
            opened: now,
            last_progress: now,
            next_heartbeat: Moment::MAX,
            last_written_heartbeat: now,
            last_callers_write: Moment::ZERO,
            step_timeout,
            has_slow_uplink: history.has_slow_uplink,
        }
    }

    /// The bytes to write. Whoever writes some takes them out.
    pub(super) fn outbox(&mut self) -> &mut Vec<u8> {
        &mut self.pipeline.outbox
    }

    /// The epoch, while requests can be sent.
    pub(super) fn live_epoch(&self) -> Option<Epoch> {
        (self.stage == Stage::Live).then_some(self.epoch)
    }

    pub(super) fn is_past_handshake(&self) -> bool {
        self.stage != Stage::Handshake
    }

    /// Whether the servers' shortest timeout is now longer than the session's. Their pings may
    /// then be too rare to prove it, so it had better be replaced.
    pub(super) fn is_outgrown(&self) -> bool {
        self.stage == Stage::Live && self.granted > self.epoch.timeout
    }

    /// Whether no lease can rest on this session any more, though one could on a new session. On a
    /// link that is too slow for the proof, that would only come into doubt too.
    pub(super) fn is_spent(&self, now: Moment) -> bool {
        self.stage == Stage::Live
            && self.renewals.may_have_expired(now)
            && self.round_trip < self.epoch.timeout / 6
    }

    pub(super) fn is_sending_large_request(&self) -> bool {
        self.pipeline
            .oldest()
            .is_some_and(|(_, bytes)| bytes >= LARGE_REQUEST)
    }

    /// Takes requests that must be executed in this order. Call [`advance`](Self::advance) next.
    pub(super) fn push(&mut self, requests: impl IntoIterator<Item = (Request, Recipient)>) {
        self.pipeline.push(requests);
    }

    /// Moves to the outbox the requests that there is room for.
    pub(super) fn advance(&mut self, now: Moment) {
        if self.stage == Stage::Live {
            self.pipeline.advance(now);
        }
    }

    pub(super) fn close_session(&mut self, now: Moment) {
        self.pipeline.send_first(&Request::CloseSession, now);
        (self.stage, self.next_heartbeat) = (Stage::Closing, Moment::MAX);
    }

    /// Bytes have moved, so the link is slow at worst.
    pub(super) fn note_progress(&mut self, now: Moment) {
        self.last_progress = now;
    }

    /// Sends a heartbeat if one is due, and returns when to call again. Fails if the server had
    /// been silent for too long at `looked`, when the socket was last found empty. A pause of this
    /// process since then says nothing about the server.
    pub(super) fn tick(&mut self, now: Moment, looked: Moment, stake: Stake) -> io::Result<Moment> {
        if self.next_heartbeat <= now {
            self.send_heartbeat(stake, now);
        }
        let (waiting_since, patience) = match (self.stage, self.pipeline.oldest()) {
            (Stage::CatchingUp { until }, _) if until <= looked => {
                let cause = "the server gave a session, but executes no request";
                return Err(io::Error::new(io::ErrorKind::TimedOut, cause));
            }
            (Stage::Handshake | Stage::Sasl | Stage::CatchingUp { .. }, _) => {
                (self.opened, self.step_timeout)
            }
            (_, None) => (now, self.epoch.read_timeout()),
            // The kernel hides an upload's progress. To hang up again would only start it over.
            (_, Some((sent, _))) if self.has_slow_uplink && self.is_sending_large_request() => {
                (sent, self.epoch.timeout)
            }
            (_, Some((sent, _))) => (sent, self.epoch.read_timeout()),
        };
        let deadline = waiting_since.max(self.last_progress) + patience;
        if deadline <= looked {
            let cause = format!("no answer for {patience:.1?}");
            return Err(io::Error::new(io::ErrorKind::TimedOut, cause));
        }
        Ok(deadline.min(self.next_heartbeat))
    }

    /// Only a write proves that the session lives, but each costs the servers a line in their log.
    /// So most heartbeats of a client that holds no lock are a `Sync`.
    fn send_heartbeat(&mut self, stake: Stake, now: Moment) {
        let interval = self.epoch.timeout / HEARTBEATS_PER_TIMEOUT;
        let needs_write = match stake {
            Stake::Nothing => false,
            // One that has only just joined a queue may well be about to need a lease.
            Stake::Places => {
                now < self.last_callers_write + self.epoch.timeout / 2
                    || self.last_written_heartbeat + interval * HEARTBEATS_PER_WRITE <= now
            }
            Stake::Leases => true,
        };
        if needs_write || self.stage != Stage::Live {
            self.pipeline.send_first(&Request::catch_up(), now);
            self.last_written_heartbeat = now;
        } else {
            self.pipeline.send_first(&Request::Sync, now);
        }
        self.next_heartbeat = now + interval;
    }

    /// Takes one frame from the server. After an error the connection must be abandoned.
    pub(super) fn receive(
        &mut self,
        mut frame: Reader<'_>,
        now: Moment,
        notices: &mut Vec<Notice>,
    ) -> io::Result<()> {
        if self.stage == Stage::Handshake {
            return self.finish_handshake(frame, now, notices);
        }
        let (xid, zxid, code) = (frame.int()?, frame.long()?, frame.int()?);
        let denied = |cause| Err(io::Error::new(io::ErrorKind::PermissionDenied, cause));
        match (self.stage, xid, code) {
            (_, EVENT_XID, _) => {
                let event = codec::read_event(frame)?;
                notices.extend(event.map(|(path, change)| Notice::Event(path, change)));
                Ok(())
            }
            (Stage::Sasl, SASL_XID, 0) => self.authenticate(Some(frame.bytes()?), now),
            (Stage::Sasl, SASL_XID, _) => {
                Err(self.sasl.as_ref().map_or_else(malformed, Exchange::refused))
            }
            (Stage::CatchingUp { .. }, AUTH_XID, 0) => Ok(()),
            (Stage::CatchingUp { .. }, AUTH_XID, _) => {
                denied("the server refused the client's credentials")
            }
            _ => {
                let answered = self.pipeline.answer(xid, code, frame, now)?;
                // Not the highest so far: servers that were restored from a backup count lower.
                if zxid > 0 {
                    self.last_zxid = zxid;
                }
                self.weigh_evidence(&answered, now, notices)?;
                notices.push(Notice::Reply(answered.recipients, answered.reply));
                Ok(())
            }
        }
    }

    fn finish_handshake(
        &mut self,
        frame: Reader<'_>,
        now: Moment,
        notices: &mut Vec<Notice>,
    ) -> io::Result<()> {
        let Some(mut session) = codec::read_handshake(frame)? else {
            notices.push(Notice::Refused);
            return Err(io::Error::other("the server refused the session"));
        };
        self.granted = session.timeout;
        let proof = match self.resuming.take() {
            // A new leader times a session by the timeout that it was created with, and the
            // present one by the latest that it granted. Only the shortest is safe with all.
            Some((earlier, proof)) if earlier.id == session.id => {
                session.timeout = session.timeout.min(earlier.timeout);
                proof
            }
            Some(_) => return Err(malformed()),
            None => {
                self.epoch.session += 1;
                Proof::of_new_session(self.opened)
            }
        };
        self.epoch.connection += 1;
        (self.epoch.session_id, self.epoch.timeout) = (session.id, session.timeout);
        self.renewals = Renewals::new(proof, self.opened, session.timeout, self.granted);
        self.pipeline.set_session_timeout(session.timeout);
        notices.push(Notice::Granted(session, self.epoch));
        // Whatever becomes of the next step, the handshake is over.
        self.stage = Stage::Sasl;
        self.authenticate(None, now)
    }

    /// Takes the next step of SASL, if there is one, and otherwise sends what follows it.
    fn authenticate(&mut self, challenge: Option<&[u8]>, now: Moment) -> io::Result<()> {
        let token = self.sasl.as_mut().map(|sasl| sasl.step(challenge));
        let outbox = &mut self.pipeline.outbox;
        if let Some(token) = token.transpose()?.flatten() {
            Frame::new(outbox).int(SASL_XID).int(op::SASL).bytes(token);
            return Ok(());
        }
        if let Some(digest) = &self.config.digest {
            let mut frame = Frame::new(outbox);
            frame.int(AUTH_XID).int(op::AUTH).int(0);
            frame.bytes("digest").bytes(digest);
        }
        let until = now + self.epoch.timeout.max(self.step_timeout);
        self.stage = Stage::CatchingUp { until };
        self.send_heartbeat(Stake::Leases, now);
        Ok(())
    }

    /// Works out what a reply proves about the session. See [`Renewals`].
    fn weigh_evidence(
        &mut self,
        answered: &Answered,
        now: Moment,
        notices: &mut Vec<Notice>,
    ) -> io::Result<()> {
        let (is_heartbeat, fault) = (answered.is_own, answered.reply.fault());
        let is_committed = match (is_heartbeat, answered.op, fault) {
            (true, op::CLOSE_SESSION, _) => {
                notices.push(Notice::SessionClosed);
                return Ok(());
            }
            // The leader looks at the session before it looks at the node.
            (_, op::MULTI, None | Some(Fault::NoNode | Fault::NoAuth)) => true,
            (true, op::MULTI, Some(fault)) if fault != Fault::Throttled => {
                return Err(io::Error::other(format!("a heartbeat failed: {fault}")));
            }
            (true, op::SYNC, None) => false,
            (false, op::CREATE_WITH_STAT, None) => true,
            _ => return Ok(()),
        };
        let took = now.saturating_sub(answered.sent);
        // A caller's transaction may carry a megabyte.
        if is_heartbeat || answered.op != op::MULTI {
            notices.push(Notice::Measured { took, is_heartbeat });
            self.round_trip = took;
        }
        if !is_heartbeat {
            self.last_callers_write = now;
        }
        let trip = Trip {
            sent: answered.sent,
            answered: now,
        };
        if is_committed {
            let renewed = self.renewals.write(trip, Leader::of(self.last_zxid));
            notices.extend(renewed.map(|moment| Notice::Renewed(self.epoch, moment)));
        } else {
            self.renewals.round_trip(trip);
        }
        if is_heartbeat {
            self.renewals.heartbeat(trip);
        }
        if is_committed && matches!(self.stage, Stage::CatchingUp { .. }) {
            self.stage = Stage::Live;
            notices.extend((fault == Some(Fault::NoNode)).then_some(Notice::NotZooKeeper));
            notices.push(Notice::Connected(self.epoch));
        }
        Ok(())
    }
}
