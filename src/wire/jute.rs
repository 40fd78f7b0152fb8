//! As much of ZooKeeper's encoding as the relay needs.

use std::io;

pub(super) mod op {
    pub const CREATE: i32 = 1;
    pub const DELETE: i32 = 2;
    pub const EXISTS: i32 = 3;
    pub const GET_DATA: i32 = 4;
    pub const SET_DATA: i32 = 5;
    pub const GET_CHILDREN: i32 = 8;
    pub const SYNC: i32 = 9;
    pub const PING: i32 = 11;
    pub const CHECK: i32 = 13;
    pub const MULTI: i32 = 14;
    pub const CREATE_WITH_STAT: i32 = 15;
    pub const CREATE_CONTAINER: i32 = 19;
    pub const AUTH: i32 = 100;
    pub const CLOSE_SESSION: i32 = -11;
    /// In a multi: a failed operation, or the end of the list.
    pub const NONE: i32 = -1;
}

pub(super) mod xid {
    pub const EVENT: i32 = -1;

    pub const AUTH: i32 = -4;
}

pub(super) mod code {
    pub const OK: i32 = 0;
    /// In a multi: an earlier operation failed.
    pub const NOT_REACHED: i32 = -2;
    pub const CONNECTION_LOSS: i32 = -4;
    pub const NO_NODE: i32 = -101;
    pub const NO_AUTH: i32 = -102;

    pub const SESSION_EXPIRED: i32 = -112;
    pub const SESSION_MOVED: i32 = -118;
    pub const SASL_REQUIRED: i32 = -124;
    pub const THROTTLED: i32 = -127;
}

pub(super) const STAT_BYTES: usize = 68;

pub(super) fn malformed() -> io::Error {
    let cause = "the answer is not in ZooKeeper's protocol";
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

/// Takes fields off the front of a frame.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub(super) fn take(&mut self, count: usize) -> io::Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(malformed)
    }

    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| malformed())
    }

    pub(super) fn int(&mut self) -> io::Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    pub(super) fn long(&mut self) -> io::Result<i64> {
        self.array().map(i64::from_be_bytes)
    }

    /// A negative length is Java's null, and reads as empty.
    pub(super) fn bytes(&mut self) -> io::Result<&'a [u8]> {
        let length = self.int()?.max(0);
        self.take(length as usize)
    }

    pub(super) fn text(&mut self) -> io::Result<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| malformed())
    }

    pub(super) fn texts(&mut self, mut each: impl FnMut(&'a str)) -> io::Result<()> {
        let count = u32::try_from(self.int()?).map_err(|_| malformed())?;
        (0..count).try_for_each(|_| self.text().map(&mut each))
    }

    /// The opcode from the header of one result of a multi.
    pub(super) fn step(&mut self) -> io::Result<i32> {
        let op = self.int()?;
        self.take(5).map(|_| op)
    }
}

/// Appends one frame to a buffer, and fills in its length when dropped.
pub(super) struct Frame<'a> {
    buffer: &'a mut Vec<u8>,
    start: usize,
}

impl<'a> Frame<'a> {
    pub(super) fn new(buffer: &'a mut Vec<u8>) -> Frame<'a> {
        buffer.extend([0; 4]);
        let start = buffer.len();
        Frame { buffer, start }
    }

    pub(super) fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.buffer.extend_from_slice(bytes);
        self
    }

    pub(super) fn int(&mut self, value: i32) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    pub(super) fn long(&mut self, value: i64) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    pub(super) fn flag(&mut self, value: bool) -> &mut Self {
        self.raw(&[value.into()])
    }

    pub(super) fn bytes(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        self.int(bytes.len() as i32).raw(bytes)
    }

    /// The header of one operation of a multi; [`op::NONE`] ends the list.
    pub(super) fn step(&mut self, op: i32) -> &mut Self {
        self.int(op).flag(op == op::NONE).int(-1)
    }

    /// The header of a reply. The crate has no use for a zxid.
    pub(super) fn reply(&mut self, xid: i32, code: i32) -> &mut Self {
        self.int(xid).long(0).int(code)
    }
}

impl Drop for Frame<'_> {
    fn drop(&mut self) {
        let length = (self.buffer.len() - self.start) as u32;
        self.buffer[self.start - 4..self.start].copy_from_slice(&length.to_be_bytes());
    }
}
