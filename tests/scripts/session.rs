//! One connection of one session, which sends nothing but what its script says.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use crate::stage::{Socket, Stage};
use crate::wire::{self, Answer, Fields, Kind, NO_AUTH, NO_NODE, Request, Stat, int, long, sized};

/// No session with this timeout expires while the scripts run.
const LONG: Duration = Duration::from_secs(3600);
const EVENT_XID: i32 = -1;

#[derive(Clone)]
pub struct Key {
    pub id: i64,
    password: Vec<u8>,
}

/// How a handshake fails.
#[derive(Debug, PartialEq)]
pub enum Refusal {
    Expired,
    NoVerdict,
}

pub struct Session {
    socket: Box<dyn Socket>,
    pub key: Key,
    pub next_xid: i32,
    /// The highest that a reply has carried.
    pub zxid: i64,
    /// The opcode of each request that is unanswered, by its xid.
    unanswered: BTreeMap<i32, i32>,
    /// What came while a certain reply was awaited.
    passed_over: VecDeque<Answer>,
}

impl Session {
    pub fn open(stage: &dyn Stage, server: usize) -> Session {
        Session::open_for(stage, server, LONG)
    }

    pub fn open_for(stage: &dyn Stage, server: usize, timeout: Duration) -> Session {
        Session::try_open(stage, server, timeout).unwrap()
    }

    /// For a server that may not serve yet.
    pub fn await_open(stage: &dyn Stage, server: usize) -> Session {
        let mut session = None;
        stage.wait_until("the server serves", || {
            session = Session::try_open(stage, server, LONG).ok();
            session.is_some()
        });
        session.unwrap()
    }

    fn try_open(stage: &dyn Stage, server: usize, timeout: Duration) -> Result<Session, Refusal> {
        let (id, password) = (0, vec![0; 16]);
        Session::greet(stage, server, Key { id, password }, 0, timeout).verdict()
    }

    /// The same session on a new connection, with a long timeout. This one stays open.
    pub fn resume(&self, stage: &dyn Stage, server: usize, seen: i64) -> Result<Session, Refusal> {
        self.begin_to_resume(stage, server, seen).verdict()
    }

    /// Call [`verdict`](Self::verdict) before receiving anything.
    pub fn begin_to_resume(&self, stage: &dyn Stage, server: usize, seen: i64) -> Session {
        let mut session = Session::greet(stage, server, self.key.clone(), seen, LONG);
        session.next_xid = self.next_xid + 1000;
        session
    }

    fn greet(stage: &dyn Stage, server: usize, key: Key, seen: i64, timeout: Duration) -> Session {
        let mut socket = stage.connect(server);
        let (version, timeout, read_only) = (int(0), int(timeout.as_millis() as i32), vec![0]);
        let (id, password) = (long(key.id), sized(&key.password));
        let fields = [version, long(seen), timeout, id, password, read_only];
        socket.send(&sized(fields.concat()));
        Session {
            socket,
            key,
            next_xid: 1,
            zxid: seen,
            unanswered: BTreeMap::new(),
            passed_over: VecDeque::new(),
        }
    }

    pub fn verdict(mut self) -> Result<Session, Refusal> {
        let frame = self.socket.receive().ok_or(Refusal::NoVerdict)?;
        let mut fields = Fields(&frame);
        let (_version, timeout) = (fields.int(), fields.int());
        if timeout == 0 {
            return Err(Refusal::Expired);
        }
        self.key = Key {
            id: fields.long(),
            password: fields.bytes(),
        };
        Ok(self)
    }

    /// Returns the request's xid.
    pub fn send(&mut self, Request { op, body }: Request) -> i32 {
        let xid = self.next_xid;
        self.next_xid += 1;
        self.unanswered.insert(xid, op);
        self.socket.send(&sized([int(xid), int(op), body].concat()));
        xid
    }

    /// The next reply or event.
    pub fn receive(&mut self) -> Answer {
        let earlier = self.passed_over.pop_front();
        earlier.unwrap_or_else(|| self.read().1)
    }

    /// Waits for the reply to this request. Whatever comes before it is left to be received.
    pub fn ask(&mut self, request: Request) -> Answer {
        let awaited = self.send(request);
        loop {
            let (xid, answer) = self.read();
            if xid == awaited || answer == Answer::HungUp {
                return answer;
            }
            self.passed_over.push_back(answer);
        }
    }

    /// Takes what has come before the replies that were asked for.
    pub fn passed_over(&mut self) -> Vec<Answer> {
        self.passed_over.drain(..).collect()
    }

    fn read(&mut self) -> (i32, Answer) {
        let Some(frame) = self.socket.receive() else {
            return (0, Answer::HungUp);
        };
        let mut fields = Fields(&frame);
        let (xid, zxid, code) = (fields.int(), fields.long(), fields.int());
        let answer = if xid == EVENT_XID {
            fields.event()
        } else {
            self.zxid = self.zxid.max(zxid);
            let op = self.unanswered.remove(&xid).expect("a reply to no request");
            match code {
                0 => fields.answer(op),
                code => Answer::Error(code),
            }
        };
        assert_eq!(fields.0, [], "bytes are left after {answer:?}");
        (xid, answer)
    }

    /// Returns when the server has read all that was sent. It answers credentials as it reads them.
    #[track_caller]
    pub fn await_read(&mut self) {
        assert_eq!(self.ask(wire::credentials()), Answer::Done);
    }

    /// Returns when the server has queued all that was sent, and passed on the writes. That is the
    /// step in which it refuses a forbidden create.
    #[track_caller]
    pub fn await_queued(&mut self) {
        let answer = self.ask(wire::create("/forbidden/node", Kind::Persistent));
        assert_eq!(answer, Answer::Error(NO_AUTH));
    }

    /// Returns the node's path.
    #[track_caller]
    pub fn create(&mut self, path: &str, kind: Kind) -> String {
        match self.ask(wire::create(path, kind)) {
            Answer::Created(path) | Answer::CreatedWithStat(path, _) => path,
            other => panic!("creating {path}: {other:?}"),
        }
    }

    /// Creates a node that no other script uses.
    #[track_caller]
    pub fn fresh_node(&mut self) -> String {
        self.create("/script-", Kind::Sequential)
    }

    #[track_caller]
    pub fn set(&mut self, path: &str, data: &str) -> Stat {
        match self.ask(wire::set(path, data, wire::ANY_VERSION)) {
            Answer::Stat(stat) => stat,
            other => panic!("setting {path}: {other:?}"),
        }
    }

    /// What the server has applied of the node.
    #[track_caller]
    pub fn stat(&mut self, path: &str) -> Option<Stat> {
        match self.ask(wire::exists(path)) {
            Answer::Stat(stat) => Some(stat),
            Answer::Error(NO_NODE) => None,
            other => panic!("looking for {path}: {other:?}"),
        }
    }
}
