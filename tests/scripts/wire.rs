//! Requests as bytes, and bytes as answers.

pub const NOT_TRIED: i32 = -2;
pub const UNIMPLEMENTED: i32 = -6;
pub const NO_NODE: i32 = -101;
pub const NO_AUTH: i32 = -102;
pub const BAD_VERSION: i32 = -103;
pub const EPHEMERAL_PARENT: i32 = -108;
pub const NODE_EXISTS: i32 = -110;
pub const NOT_EMPTY: i32 = -111;
pub const SESSION_EXPIRED: i32 = -112;
pub const NO_WATCHER: i32 = -121;
pub const THROTTLED: i32 = -127;

pub const ANY_VERSION: i32 = -1;

const ERROR: i32 = -1;
const CREATE: i32 = 1;
const DELETE: i32 = 2;
const EXISTS: i32 = 3;
const GET: i32 = 4;
const SET: i32 = 5;
const CHILDREN: i32 = 8;
const SYNC: i32 = 9;
const CHECK: i32 = 13;
const MULTI: i32 = 14;
const CREATE_WITH_STAT: i32 = 15;
const REMOVE_WATCH: i32 = 18;
const CREATE_CONTAINER: i32 = 19;
const AUTH: i32 = 100;
const EPHEMERALS: i32 = 103;
const CLOSE: i32 = -11;

pub struct Request {
    pub op: i32,
    pub body: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Persistent = 0,
    Ephemeral = 1,
    Sequential = 2,
    EphemeralSequential = 3,
    Container = 4,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Created,
    Deleted,
    Data,
    Children,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Done,
    Deleted,
    Checked,
    Created(String),
    CreatedWithStat(String, Stat),
    Stat(Stat),
    Data(String),
    /// Sorted.
    Names(Vec<String>),
    Results(Vec<Answer>),
    Error(i32),
    Event(Change, String),
    HungUp,
}

/// Without the times, which the model does not keep.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stat {
    pub czxid: i64,
    pub mzxid: i64,
    pub pzxid: i64,
    pub version: i32,
    pub cversion: i32,
    pub owner: i64,
    pub length: i32,
    pub children: i32,
}

pub fn int(number: i32) -> Vec<u8> {
    number.to_be_bytes().into()
}

pub fn long(number: i64) -> Vec<u8> {
    number.to_be_bytes().into()
}

/// With its length in front, as a frame is too.
pub fn sized(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let bytes = bytes.as_ref();
    [&int(bytes.len() as i32), bytes].concat()
}

fn request(op: i32, fields: &[Vec<u8>]) -> Request {
    let body = fields.concat();
    Request { op, body }
}

fn create_as(op: i32, path: &str, kind: Kind, permissions: i32) -> Request {
    let acl = [int(1), int(permissions), sized("world"), sized("anyone")].concat();
    request(op, &[sized(path), sized(""), acl, int(kind as i32)])
}

/// With the opcode that the library uses for this kind.
pub fn create(path: &str, kind: Kind) -> Request {
    let op = match kind {
        Kind::Container => CREATE_CONTAINER,
        Kind::EphemeralSequential => CREATE_WITH_STAT,
        _ => CREATE,
    };
    create_as(op, path, kind, 0b11111)
}

pub fn create_read_only(path: &str) -> Request {
    create_as(CREATE, path, Kind::Persistent, 1)
}

pub fn delete(path: &str, version: i32) -> Request {
    request(DELETE, &[sized(path), int(version)])
}

pub fn check(path: &str, version: i32) -> Request {
    request(CHECK, &[sized(path), int(version)])
}

pub fn set(path: &str, data: &str, version: i32) -> Request {
    request(SET, &[sized(path), sized(data), int(version)])
}

pub fn multi(operations: impl IntoIterator<Item = Request>) -> Request {
    let mut fields = Vec::new();
    for Request { op, body } in operations {
        fields.extend([int(op), vec![0], int(-1), body]);
    }
    fields.extend([int(-1), vec![1], int(-1)]);
    request(MULTI, &fields)
}

pub fn exists(path: &str) -> Request {
    request(EXISTS, &[sized(path), vec![0]])
}

pub fn get(path: &str) -> Request {
    request(GET, &[sized(path), vec![0]])
}

pub fn children(path: &str) -> Request {
    request(CHILDREN, &[sized(path), vec![0]])
}

/// One of the three reads above, which now sets a watch.
pub fn watching(mut read: Request) -> Request {
    *read.body.last_mut().unwrap() = 1;
    read
}

pub fn remove_data_watch(path: &str) -> Request {
    request(REMOVE_WATCH, &[sized(path), int(2)])
}

pub fn ephemerals(prefix: &str) -> Request {
    request(EPHEMERALS, &[sized(prefix)])
}

pub fn sync() -> Request {
    request(SYNC, &[sized("/")])
}

pub fn close() -> Request {
    request(CLOSE, &[])
}

pub fn credentials() -> Request {
    request(AUTH, &[int(0), sized("digest"), sized("some:one")])
}

pub fn unknown_operation() -> Request {
    request(999, &[])
}

/// What is left of a frame. It panics if that is too little.
pub struct Fields<'a>(pub &'a [u8]);

impl Fields<'_> {
    fn take<const N: usize>(&mut self) -> [u8; N] {
        self.0.split_off(..N).unwrap().try_into().unwrap()
    }

    pub fn int(&mut self) -> i32 {
        i32::from_be_bytes(self.take())
    }

    pub fn long(&mut self) -> i64 {
        i64::from_be_bytes(self.take())
    }

    pub fn bytes(&mut self) -> Vec<u8> {
        let length = self.int() as usize;
        self.0.split_off(..length).unwrap().into()
    }

    fn text(&mut self) -> String {
        String::from_utf8(self.bytes()).unwrap()
    }

    fn stat(&mut self) -> Stat {
        let (czxid, mzxid, _times) = (self.long(), self.long(), self.take::<16>());
        let (version, cversion, _acl_version) = (self.int(), self.int(), self.int());
        Stat {
            czxid,
            mzxid,
            version,
            cversion,
            owner: self.long(),
            length: self.int(),
            children: self.int(),
            pzxid: self.long(),
        }
    }

    pub fn event(&mut self) -> Answer {
        use Change::{Children, Created, Data, Deleted};
        let (number, _state) = (self.int(), self.int());
        let change = [Created, Deleted, Data, Children][number as usize - 1];
        Answer::Event(change, self.text())
    }

    /// The body of a reply to the operation `op`.
    pub fn answer(&mut self, op: i32) -> Answer {
        match op {
            ERROR => Answer::Error(self.int()),
            CREATE => Answer::Created(self.text()),
            CREATE_WITH_STAT | CREATE_CONTAINER => {
                Answer::CreatedWithStat(self.text(), self.stat())
            }
            DELETE => Answer::Deleted,
            CHECK => Answer::Checked,
            EXISTS | SET => Answer::Stat(self.stat()),
            GET => {
                let (data, _) = (self.text(), self.stat());
                Answer::Data(data)
            }
            CHILDREN | EPHEMERALS => {
                let mut names: Vec<_> = (0..self.int()).map(|_| self.text()).collect();
                names.sort();
                Answer::Names(names)
            }
            MULTI => self.results(),
            SYNC => {
                self.text();
                Answer::Done
            }
            _ => Answer::Done,
        }
    }

    fn results(&mut self) -> Answer {
        let mut results = Vec::new();
        loop {
            let (op, [is_end], _code) = (self.int(), self.take(), self.int());
            if is_end == 1 {
                return Answer::Results(results);
            }
            results.push(self.answer(op));
        }
    }
}
