//! The same random requests go to a real server and to the in-memory one, which must answer alike.

use std::collections::BTreeSet;
use std::mem;

use fastrand::Rng;
use zklock::testing::{MemoryServer, Server};

use crate::raw::{Connection, Message, op};

const SESSIONS: usize = 3;
const SEEDS: u64 = 8;
const STEPS: usize = 200;

/// Makes requests about so few paths that they often collide.
struct Requests {
    rng: Rng,
    root: String,
}

impl Requests {
    fn path(&mut self) -> String {
        let names = [
            "a",
            "a",
            "b",
            "b",
            "a/x",
            "a/y",
            "b/x",
            "a/x/z",
            "a/x0000000000",
            "a/x0000000001",
        ];
        format!("{}/{}", self.root, self.rng.choice(names).unwrap())
    }

    fn data(&mut self) -> String {
        "é".repeat(self.rng.usize(..4))
    }

    fn version(&mut self) -> i32 {
        self.rng.choice([-1, -1, -1, 0, 1, 2]).unwrap()
    }

    fn body(&mut self, op: i32) -> Message {
        let (empty, path) = (Message::default(), Message::default().text(&self.path()));
        match op {
            op::CREATE | op::CREATE_WITH_STAT | op::CREATE_CONTAINER => {
                let kind = match op {
                    op::CREATE_CONTAINER => 4,
                    _ => self.rng.choice([0, 0, 1, 1, 2, 3]).unwrap(),
                };
                let open_to_all = empty.int(1).int(31).text("world").text("anyone");
                path.text(&self.data()).bytes(&open_to_all.0).int(kind)
            }
            op::DELETE | op::CHECK => path.int(self.version()),
            op::SET => path.text(&self.data()).int(self.version()),
            op::EXISTS | op::GET | op::CHILDREN => path.flag(self.rng.u8(..4) > 0),
            op::REMOVE_WATCHES => path.int(self.rng.i32(1..=2)),
            op::SYNC | op::EPHEMERALS => empty.text("/"),
            op::MULTI => {
                let mut all = empty;
                for _ in 0..self.rng.usize(1..=3) {
                    let op = self
                        .rng
                        .choice([op::CREATE, op::DELETE, op::SET, op::CHECK])
                        .unwrap();
                    all = all.int(op).flag(false).int(-1).bytes(&self.body(op).0);
                }
                all.int(-1).flag(true).int(-1)
            }
            _ => empty,
        }
    }

    fn next(&mut self) -> (i32, Message) {
        let weights = [
            (op::CREATE, 4),
            (op::CREATE_WITH_STAT, 4),
            (op::CREATE_CONTAINER, 2),
            (op::DELETE, 9),
            (op::SET, 5),
            (op::MULTI, 9),
            (op::EXISTS, 5),
            (op::GET, 5),
            (op::CHILDREN, 5),
            (op::REMOVE_WATCHES, 3),
            (op::SYNC, 1),
            (op::EPHEMERALS, 1),
            (op::CLOSE, 1),
        ];
        let ops = Vec::from_iter(weights.into_iter().flat_map(|(op, times)| vec![op; times]));
        let op = self.rng.choice(ops).unwrap();
        (op, self.body(op))
    }
}

/// What one request led to, without what differs from server to server.
#[derive(Debug, PartialEq)]
struct Outcome {
    code: i32,
    fields: Vec<String>,
    /// What each session heard.
    events: Vec<Vec<(i32, String)>>,
}

struct Side<'a> {
    address: &'a str,
    connections: [Connection; SESSIONS],
    /// Every zxid that a reply has shown, in order of appearance.
    zxids: Vec<i64>,
}

impl Side<'_> {
    fn new<'a>(address: &'a str, root: &str) -> Side<'a> {
        let mut connections = [(); SESSIONS].map(|()| Connection::open(address));
        let create = Message::default().text(root).text("");
        let create = create.int(1).int(31).text("world").text("anyone").int(0);
        assert_eq!(connections[0].ask(op::CREATE, &create).0, 0);
        Side {
            address,
            connections,
            zxids: Vec::new(),
        }
    }

    fn step(&mut self, session: usize, op: i32, body: &Message) -> Outcome {
        let (code, mut reply) = self.connections[session].ask(op, body);
        let fields = if code == 0 {
            self.fields(op, &mut reply)
        } else {
            Vec::new()
        };
        assert_eq!(reply.0, b"", "bytes are left in the reply to {op}");
        if op == op::CLOSE {
            self.connections[session] = Connection::open(self.address);
        }
        let events = self.connections.each_mut().map(|connection| {
            // An event that is due comes before the answer to this.
            connection.ask(op::PING, &Message::default());
            let mut events = mem::take(&mut connection.events);
            // A session's nodes go in no particular order.
            if op == op::CLOSE {
                events.sort();
            }
            events
        });
        Outcome {
            code,
            fields,
            events: events.into(),
        }
    }

    fn fields(&mut self, op: i32, reply: &mut Message) -> Vec<String> {
        match op {
            op::CREATE | op::SYNC => vec![reply.read_text()],
            op::CREATE_WITH_STAT | op::CREATE_CONTAINER | op::GET => {
                vec![reply.read_text(), self.stat(reply)]
            }
            op::EXISTS | op::SET => vec![self.stat(reply)],
            op::CHILDREN | op::EPHEMERALS => {
                let mut names = Vec::from_iter((0..reply.read_int()).map(|_| reply.read_text()));
                names.sort();
                names
            }
            op::MULTI => self.results(reply),
            _ => Vec::new(),
        }
    }

    /// A transaction's results. Of a failed one, a client reads only the first error and its place.
    fn results(&mut self, reply: &mut Message) -> Vec<String> {
        let (mut results, mut codes) = (Vec::new(), Vec::new());
        loop {
            match (reply.read_int(), reply.read_flag(), reply.read_int()) {
                (_, true, _) => break,
                (-1, ..) => codes.push(reply.read_int()),
                (op, ..) => results.push(self.fields(op, reply).join(" ")),
            }
        }
        match codes.iter().position(|&code| code != 0) {
            Some(at) => vec![format!("aborted with {} at {at}", codes[at])],
            None => results,
        }
    }

    fn stat(&mut self, reply: &mut Message) -> String {
        let (created, changed) = (self.zxid(reply), self.zxid(reply));
        let (ctime, mtime) = (reply.read_long(), reply.read_long());
        assert!(ctime > 0 && mtime > 0);
        let versions = [reply.read_int(), reply.read_int(), reply.read_int()];
        let owner = reply.read_long();
        let owner =
            (owner != 0).then(|| self.connections.iter().position(|it| it.session == owner));
        let sizes = [reply.read_int(), reply.read_int()];
        let zxids = [created, changed, self.zxid(reply)];
        format!("zxids {zxids:?}, versions {versions:?}, owner {owner:?}, sizes {sizes:?}")
    }

    fn zxid(&mut self, reply: &mut Message) -> usize {
        let zxid = reply.read_long();
        self.zxids
            .iter()
            .position(|&it| it == zxid)
            .unwrap_or_else(|| {
                self.zxids.push(zxid);
                self.zxids.len() - 1
            })
    }

    /// Fencing tokens rest on this order.
    fn zxid_order(&self) -> Vec<usize> {
        let mut order = Vec::from_iter(0..self.zxids.len());
        order.sort_by_key(|&at| self.zxids[at]);
        order
    }
}

#[test]
fn the_in_memory_ensemble_answers_as_a_real_server_does() {
    // Each deletes empty containers on a timer of its own, so neither may do so during the test.
    // The in-memory one does it once a minute, and is new for each seed.
    let builder = Server::builder().jvm_flag("-Dznode.container.checkIntervalMs=3600000");
    let server = builder.start().unwrap();
    let (mut codes, mut event_kinds) = (BTreeSet::new(), BTreeSet::new());
    for seed in 0..SEEDS {
        let (memory, root) = (MemoryServer::start().unwrap(), format!("/seed-{seed}"));
        let mut real = Side::new(server.address(), &root);
        let mut ours = Side::new(memory.address(), &root);
        let mut requests = Requests {
            rng: Rng::with_seed(seed),
            root,
        };
        for step in 0..STEPS {
            let (session, (op, body)) = (requests.rng.usize(..SESSIONS), requests.next());
            let expected = real.step(session, op, &body);
            assert_eq!(
                ours.step(session, op, &body),
                expected,
                "seed {seed}, step {step}: session {session} sent {op}, {}",
                body.0.escape_ascii()
            );
            codes.insert(expected.code);
            event_kinds.extend(expected.events.iter().flatten().map(|(kind, _)| *kind));
        }
        assert_eq!(ours.zxid_order(), real.zxid_order(), "seed {seed}");
    }
    // No watcher, not empty, node exists, ephemeral parent, bad version, no node, and success.
    assert_eq!(
        Vec::from_iter(codes),
        [-121, -111, -110, -108, -103, -101, 0]
    );
    assert_eq!(Vec::from_iter(event_kinds), [1, 2, 3, 4]);
}
