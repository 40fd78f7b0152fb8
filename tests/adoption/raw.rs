//! A bare ZooKeeper connection that owes nothing to the code under test.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::common::PATIENCE;

pub mod op {
    pub const CREATE: i32 = 1;
    pub const DELETE: i32 = 2;
    pub const EXISTS: i32 = 3;
    pub const GET: i32 = 4;
    pub const SET: i32 = 5;
    pub const CHILDREN: i32 = 8;
    pub const SYNC: i32 = 9;
    pub const PING: i32 = 11;
    pub const CHECK: i32 = 13;
    pub const MULTI: i32 = 14;
    pub const CREATE_WITH_STAT: i32 = 15;
    pub const REMOVE_WATCHES: i32 = 18;
    pub const CREATE_CONTAINER: i32 = 19;
    pub const EPHEMERALS: i32 = 103;
    pub const CLOSE: i32 = -11;
}

/// The bytes of a message. They are written at the end, and read from the start.
#[derive(Clone, Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    pub fn bytes(mut self, bytes: &[u8]) -> Message {
        self.0.extend(bytes);
        self
    }

    pub fn int(self, number: i32) -> Message {
        self.bytes(&number.to_be_bytes())
    }

    pub fn flag(self, flag: bool) -> Message {
        self.bytes(&[flag.into()])
    }

    pub fn text(self, text: &str) -> Message {
        self.int(text.len() as i32).bytes(text.as_bytes())
    }

    fn take(&mut self, count: usize) -> Vec<u8> {
        self.0.drain(..count).collect()
    }

    pub fn read_flag(&mut self) -> bool {
        self.take(1) != [0]
    }

    pub fn read_int(&mut self) -> i32 {
        i32::from_be_bytes(self.take(4).try_into().unwrap())
    }

    pub fn read_long(&mut self) -> i64 {
        i64::from_be_bytes(self.take(8).try_into().unwrap())
    }

    pub fn read_text(&mut self) -> String {
        let length = self.read_int().max(0);
        String::from_utf8(self.take(length as usize)).unwrap()
    }
}

pub struct Connection {
    stream: TcpStream,
    xid: i32,
    pub session: i64,
    /// The kind and the path of each event that has come.
    pub events: Vec<(i32, String)>,
}

impl Connection {
    pub fn open(address: &str) -> Connection {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut connection = Connection {
            stream,
            xid: 0,
            session: 0,
            events: Vec::new(),
        };
        // No protocol version, zxid, session or password yet.
        let hello = Message::default()
            .bytes(&[0; 12])
            .int(PATIENCE.as_millis() as i32);
        connection.send(hello.bytes(&[0; 8]).int(16).bytes(&[0; 16]).flag(false));
        let mut welcome = connection.receive();
        let (_version, _timeout) = (welcome.read_int(), welcome.read_int());
        connection.session = welcome.read_long();
        connection
    }

    /// Returns the reply's error code and its body.
    pub fn ask(&mut self, op: i32, body: &Message) -> (i32, Message) {
        self.xid += 1;
        let sent = if op == op::PING { -2 } else { self.xid };
        self.send(Message::default().int(sent).int(op).bytes(&body.0));
        loop {
            let mut reply = self.receive();
            let (xid, _zxid, code) = (reply.read_int(), reply.read_long(), reply.read_int());
            if xid == sent {
                return (code, reply);
            }
            assert_eq!(xid, -1, "neither the reply nor an event");
            let (kind, _state) = (reply.read_int(), reply.read_int());
            self.events.push((kind, reply.read_text()));
        }
    }

    fn send(&mut self, message: Message) {
        let frame = Message::default()
            .int(message.0.len() as i32)
            .bytes(&message.0);
        self.stream.write_all(&frame.0).unwrap();
    }

    fn receive(&mut self) -> Message {
        let mut length = [0; 4];
        self.stream.read_exact(&mut length).unwrap();
        let mut body = vec![0; u32::from_be_bytes(length) as usize];
        self.stream.read_exact(&mut body).unwrap();
        Message(body)
    }
}
