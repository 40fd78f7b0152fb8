//! ZooKeeper's encoding of fields and frames. Every number is big-endian, and text, bytes and whole
//! frames have their length in front.

use std::io;

/// Far above any listing of a lock's directory, and below what a stray protocol's first four
/// bytes would ask for.
const MAX_FRAME: usize = 64 << 20;
/// What a buffer keeps of the room that a large value needed.
const IDLE_CAPACITY: usize = 128 << 10;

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

    pub(super) fn flag(&mut self) -> io::Result<bool> {
        self.array().map(|[byte]| byte != 0)
    }

    pub(super) fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> io::Result<T>,
    ) -> io::Result<Vec<T>> {
        let count = u32::try_from(self.int()?).map_err(|_| malformed())?;
        (0..count).map(|_| item(self)).collect()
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
}

impl Drop for Frame<'_> {
    fn drop(&mut self) {
        let length = (self.buffer.len() - self.start) as u32;
        self.buffer[self.start - 4..self.start].copy_from_slice(&length.to_be_bytes());
    }
}

/// Bytes that have arrived, until they make whole frames.
#[derive(Default)]
pub(super) struct Inbox {
    pub bytes: Vec<u8>,
    consumed: usize,
}

impl Inbox {
    pub(super) fn next_frame(&mut self) -> io::Result<Option<Reader<'_>>> {
        let header = self.bytes[self.consumed..].split_first_chunk();
        match header.map(|(length, rest)| (u32::from_be_bytes(*length) as usize, rest.len())) {
            Some((length, _)) if length > MAX_FRAME => Err(malformed()),
            Some((length, arrived)) if length <= arrived => {
                let start = self.consumed + 4;
                self.consumed = start + length;
                Ok(Some(Reader(&self.bytes[start..self.consumed])))
            }
            _ => {
                discard(&mut self.bytes, std::mem::take(&mut self.consumed));
                Ok(None)
            }
        }
    }
}

/// Takes the first `count` bytes out of a buffer.
pub(super) fn discard(buffer: &mut Vec<u8>, count: usize) {
    buffer.drain(..count);
    if buffer.is_empty() {
        buffer.shrink_to(IDLE_CAPACITY);
    }
}
