//! A proxy that reads ZooKeeper's frames, to count them and to stand in for an unusual server.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{mem, thread};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, unbounded};
use parking_lot::Mutex;

const EXISTS: i32 = 3;
const SYNC: i32 = 9;
const PING: i32 = 11;
const MULTI: i32 = 14;
/// The id under which a withheld request is sent. No client counts this far in a test.
const LATE_XID: i32 = i32::MAX;
/// In lock step, a client that has sent nothing for this long is taken to be waiting.
const QUIET: Duration = Duration::from_millis(40);

/// A request's frame, without its length.
#[derive(Clone)]
pub struct Request(pub Vec<u8>);

impl Request {
    pub fn xid(&self) -> i32 {
        int(&self.0, 0)
    }

    pub fn opcode(&self) -> i32 {
        int(&self.0, 4)
    }

    pub fn find(&self, text: &str) -> Option<usize> {
        let mut windows = self.0.windows(text.len());
        windows.position(|window| window == text.as_bytes())
    }

    pub fn contains(&self, text: &str) -> bool {
        self.find(text).is_some()
    }

    pub fn is_heartbeat(&self) -> bool {
        matches!(self.opcode(), PING | SYNC)
            || self.opcode() == MULTI && self.contains("/zookeeper")
    }

    pub fn is_listing(&self) -> bool {
        matches!(self.opcode(), 8 | 12)
    }
}

/// What the tap does with a request.
pub enum Treatment {
    Pass,
    /// Sends this in its place.
    Replace(Request),
    /// Answers it, in its turn, with this error code. The server does not carry it out.
    Refuse(i32),
    /// Answers it at once with this error code, ahead of any earlier replies, and hangs up.
    Reject(i32),
    /// Neither sends nor answers it.
    Swallow,
    /// Closes the connection, and keeps the request for [`Tap::send_withheld`].
    Withhold,
}

/// What has passed through a tap.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub connections: usize,
    /// Handshakes that asked for a new session.
    pub new_sessions: usize,
    /// Not counting heartbeats.
    pub requests: usize,
    pub listings: usize,
    /// The requests that were not simply passed on.
    pub treated: usize,
    pub reply_bytes: usize,
    pub largest_reply: usize,
    /// Counted only in [lock step](Tap::lock_step).
    pub round_trips: usize,
}

/// It serves until the process ends.
#[derive(Clone)]
pub struct Tap {
    pub address: String,
    state: Arc<Mutex<State>>,
}

type Treat = Box<dyn FnMut(&Request) -> Treatment + Send>;

#[derive(Default)]
struct State {
    target: String,
    treat: Option<Treat>,
    longest_timeout: Option<Duration>,
    hidden_timeout: Option<Duration>,
    handshakes: Vec<(Instant, i64)>,
    lock_step: bool,
    withheld: Option<Request>,
    connections: Vec<Arc<Connection>>,
    counts: Counts,
}

struct Connection {
    client: TcpStream,
    server: TcpStream,
    /// Held while a frame is written to the server.
    sending: Mutex<()>,
    unanswered: Mutex<Vec<Sent>>,
    last_request: Mutex<Instant>,
    /// The timeout to tell the client, in place of the one that the server grants.
    shown_timeout: OnceLock<i32>,
}

struct Sent {
    xid: i32,
    is_work: bool,
    refusal: Option<i32>,
}

struct Reply {
    frame: Vec<u8>,
    is_work: bool,
}

impl Tap {
    pub fn start(target: &str) -> Tap {
        Tap::on(TcpListener::bind("127.0.0.1:0").unwrap(), target)
    }

    pub fn on(listener: TcpListener, target: &str) -> Tap {
        let tap = Tap {
            address: listener.local_addr().unwrap().to_string(),
            state: Arc::default(),
        };
        tap.retarget(target);
        let serving = tap.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let tap = serving.clone();
                thread::spawn(move || tap.serve(client));
            }
        });
        tap
    }

    /// Sends later connections to another server.
    pub fn retarget(&self, target: &str) {
        self.state.lock().target = target.to_owned();
    }

    /// Lets `treat` decide on each request from now on. It must not call this tap.
    pub fn treat(&self, treat: impl FnMut(&Request) -> Treatment + Send + 'static) {
        self.state.lock().treat = Some(Box::new(treat));
    }

    /// Treats the first request that `choose` accepts, and passes all others.
    pub fn treat_once(
        &self,
        treatment: Treatment,
        mut choose: impl FnMut(&Request) -> bool + Send + 'static,
    ) {
        let mut treatment = Some(treatment);
        self.treat(move |request| {
            let chosen = treatment.take_if(|_| choose(request));
            chosen.unwrap_or(Treatment::Pass)
        });
    }

    /// Has the effect of the server's `maxSessionTimeout` on later handshakes.
    pub fn limit_timeout(&self, longest: Duration) {
        self.state.lock().longest_timeout = Some(longest);
    }

    /// Has the server keep later sessions for `timeout`, while their clients are granted what they
    /// ask for. Such a session goes on working after its client must take it for expired.
    pub fn prolong_sessions(&self, timeout: Duration) {
        self.state.lock().hidden_timeout = Some(timeout);
    }

    /// When each handshake came, and the last zxid that it claimed to have seen.
    pub fn handshakes(&self) -> Vec<(Instant, i64)> {
        self.state.lock().handshakes.clone()
    }

    /// From now on, holds the replies back until the client has sent all that it will send without
    /// them. Each such batch is one round trip, however fast or slow the machine is.
    pub fn lock_step(&self) {
        self.state.lock().lock_step = true;
    }

    /// Closes the open connections.
    pub fn reset(&self) {
        let connections = mem::take(&mut self.state.lock().connections);
        connections.iter().for_each(|connection| connection.close());
    }

    /// Has the server carry out the withheld request now, in the session of the newest connection.
    /// The client gets no reply.
    pub fn send_withheld(&self) {
        let mut state = self.state.lock();
        let Request(mut frame) = state.withheld.take().expect("no request was withheld");
        let connection = Arc::clone(state.connections.last().unwrap());
        drop(state);
        frame[..4].copy_from_slice(&LATE_XID.to_be_bytes());
        connection.send(&frame, false, None).unwrap();
        crate::common::eventually("the late request is carried out", || {
            let unanswered = connection.unanswered.lock();
            unanswered.iter().all(|sent| sent.xid != LATE_XID)
        });
    }

    pub fn counts(&self) -> Counts {
        self.state.lock().counts
    }

    /// Runs `work`, and returns what passed meanwhile. The counts start again from zero.
    pub fn measure<T>(&self, work: impl FnOnce() -> T) -> (T, Counts) {
        self.state.lock().counts = Counts::default();
        (work(), self.counts())
    }

    fn serve(&self, client: TcpStream) -> io::Result<()> {
        let target = self.state.lock().target.clone();
        let connection = Arc::new(Connection {
            client,
            server: TcpStream::connect(target)?,
            sending: Mutex::default(),
            unanswered: Mutex::default(),
            last_request: Mutex::new(Instant::now()),
            shown_timeout: OnceLock::new(),
        });
        connection.client.set_nodelay(true)?;
        connection.server.set_nodelay(true)?;
        let mut state = self.state.lock();
        state.counts.connections += 1;
        state.connections.push(Arc::clone(&connection));
        drop(state);

        let (sender, replies) = unbounded();
        thread::scope(|scope| {
            scope.spawn(|| connection.read_replies(sender));
            scope.spawn(|| {
                let _ = self.write_replies(&connection, replies);
                connection.close();
            });
            let _ = self.carry_requests(&connection);
            connection.close();
        });
        let is_open = |other: &Arc<Connection>| !Arc::ptr_eq(other, &connection);
        self.state.lock().connections.retain(is_open);
        Ok(())
    }

    fn carry_requests(&self, connection: &Connection) -> io::Result<()> {
        let mut handshake = read_frame(&connection.client)?;
        let mut state = self.state.lock();
        let (timeout, session) = (12..16, 16..24);
        state.counts.new_sessions += usize::from(handshake[session] == [0; 8]);
        let zxid_seen = i64::from_be_bytes(handshake[4..12].try_into().unwrap());
        state.handshakes.push((Instant::now(), zxid_seen));
        if let Some(hidden) = state.hidden_timeout {
            let _ = connection.shown_timeout.set(int(&handshake, timeout.start));
            handshake[timeout].copy_from_slice(&(hidden.as_millis() as i32).to_be_bytes());
        } else if let Some(longest) = state.longest_timeout {
            let asked = int(&handshake, timeout.start).min(longest.as_millis() as i32);
            handshake[timeout].copy_from_slice(&asked.to_be_bytes());
        }
        drop(state);
        write_frame(&connection.server, &handshake)?;

        loop {
            let request = Request(read_frame(&connection.client)?);
            *connection.last_request.lock() = Instant::now();
            let is_work = !request.is_heartbeat();
            match self.decide(&request) {
                Treatment::Pass => connection.send(&request.0, is_work, None)?,
                Treatment::Replace(other) => connection.send(&other.0, is_work, None)?,
                Treatment::Refuse(code) => {
                    // A harmless read takes its place, so that the refusal keeps the order.
                    let (xid, root) = (&request.0[..4], b"\0\0\0\x01/\0");
                    let read = [xid, &EXISTS.to_be_bytes(), root].concat();
                    connection.send(&read, is_work, Some(code))?;
                }
                Treatment::Reject(code) => {
                    let (xid, no_zxid) = (&request.0[..4], (-1i64).to_be_bytes());
                    let reply = [xid, &no_zxid, &code.to_be_bytes()].concat();
                    return write_frame(&connection.client, &reply);
                }
                Treatment::Swallow => {}
                Treatment::Withhold => return Ok(()),
            }
        }
    }

    fn decide(&self, request: &Request) -> Treatment {
        let mut state = self.state.lock();
        let treatment = (state.treat.as_mut()).map_or(Treatment::Pass, |treat| treat(request));
        state.counts.requests += usize::from(!request.is_heartbeat());
        state.counts.listings += usize::from(request.is_listing());
        state.counts.treated += usize::from(!matches!(treatment, Treatment::Pass));
        if matches!(treatment, Treatment::Withhold) {
            state.withheld = Some(request.clone());
        }
        treatment
    }

    fn write_replies(&self, connection: &Connection, replies: Receiver<Reply>) -> io::Result<()> {
        for first in &replies {
            let mut batch = vec![first];
            let lock_step = self.state.lock().lock_step;
            if lock_step {
                loop {
                    match replies.recv_timeout(QUIET / 4) {
                        Ok(reply) => batch.push(reply),
                        Err(RecvTimeoutError::Timeout) if !connection.is_waiting() => {}
                        Err(_) => break,
                    }
                }
                batch.extend(replies.try_iter());
            }
            let bytes: Vec<u8> = batch.iter().flat_map(|r| framed(&r.frame)).collect();
            let mut state = self.state.lock();
            state.counts.reply_bytes += bytes.len();
            for reply in &batch {
                state.counts.largest_reply = state.counts.largest_reply.max(reply.frame.len());
            }
            state.counts.round_trips += usize::from(lock_step && batch.iter().any(|r| r.is_work));
            drop(state);
            (&connection.client).write_all(&bytes)?;
        }
        Ok(())
    }
}

impl Connection {
    fn send(&self, frame: &[u8], is_work: bool, refusal: Option<i32>) -> io::Result<()> {
        let _sending = self.sending.lock();
        self.unanswered.lock().push(Sent {
            xid: int(frame, 0),
            is_work,
            refusal,
        });
        write_frame(&self.server, frame)
    }

    fn read_replies(&self, replies: Sender<Reply>) -> io::Result<()> {
        let pass = |frame, is_work| replies.send(Reply { frame, is_work });
        let mut handshake = read_frame(&self.server)?;
        let is_granted = int(&handshake, 4) > 0;
        if let Some(timeout) = self.shown_timeout.get().filter(|_| is_granted) {
            handshake[4..8].copy_from_slice(&timeout.to_be_bytes());
        }
        let _ = pass(handshake, false);
        loop {
            let mut frame = read_frame(&self.server)?;
            let xid = int(&frame, 0);
            let mut unanswered = self.unanswered.lock();
            let position = unanswered.iter().position(|sent| sent.xid == xid);
            // A watch's event answers no request.
            let sent = position.map(|position| unanswered.remove(position));
            if let Some(code) = sent.as_ref().and_then(|sent| sent.refusal) {
                let xid_and_zxid = 12;
                frame.truncate(xid_and_zxid);
                frame.extend(code.to_be_bytes());
            }
            if xid != LATE_XID {
                let _ = pass(frame, sent.is_some_and(|sent| sent.is_work));
            }
        }
    }

    fn is_waiting(&self) -> bool {
        self.unanswered.lock().is_empty() && self.last_request.lock().elapsed() >= QUIET
    }

    fn close(&self) {
        for socket in [&self.client, &self.server] {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}

fn int(bytes: &[u8], at: usize) -> i32 {
    i32::from_be_bytes(bytes[at..at + 4].try_into().unwrap())
}

fn framed(frame: &[u8]) -> Vec<u8> {
    [&(frame.len() as u32).to_be_bytes(), frame].concat()
}

fn write_frame(mut socket: &TcpStream, frame: &[u8]) -> io::Result<()> {
    socket.write_all(&framed(frame))
}

fn read_frame(mut socket: &TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    socket.read_exact(&mut frame)?;
    Ok(frame)
}
