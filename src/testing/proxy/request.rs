//! What a test may know about a request.

use std::fmt;

use super::frames::{int, sized};

const SYNC: i32 = 9;
const PING: i32 = 11;
const MULTI: i32 = 14;

/// A request that a client sent through a [`FaultProxy`](super::FaultProxy).
#[derive(Clone)]
pub struct Request {
    pub(super) xid: i32,
    opcode: i32,
    body: Vec<u8>,
}

impl Request {
    pub(super) fn parse(frame: &[u8]) -> Option<Request> {
        Some(Request {
            xid: int(frame, 0)?,
            opcode: int(frame, 4)?,
            body: frame[8..].to_vec(),
        })
    }

    /// ZooKeeper's number for the operation, such as 2 for a delete. Which operations a lock uses
    /// may change between releases; its paths do not.
    pub fn opcode(&self) -> i32 {
        self.opcode
    }

    /// The path that the request is about, chroot included; for a `multi`, that of its first
    /// operation. Empty if there is none.
    pub fn path(&self) -> &str {
        let start = if self.opcode == MULTI { 9 } else { 0 };
        let text = self.body.get(start..).and_then(sized).map(str::from_utf8);
        match text {
            Some(Ok(path)) if path.starts_with('/') => path,
            _ => "",
        }
    }

    /// Whether `text` occurs anywhere in the request: in any of its paths, or in its data.
    pub fn contains(&self, text: &str) -> bool {
        let mut windows = self.body.windows(text.len().max(1));
        text.is_empty() || windows.any(|window| window == text.as_bytes())
    }

    /// Whether this is a request with which a client keeps its session or its leases alive. The
    /// same request also brings a lagging server up to date, as before a `notify_all`.
    pub fn is_heartbeat(&self) -> bool {
        matches!(
            (self.opcode, self.path()),
            (PING, _) | (MULTI, "/zookeeper") | (SYNC, "/")
        )
    }
}

// The body may hold credentials.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("opcode", &self.opcode)
            .field("path", &self.path())
            .finish_non_exhaustive()
    }
}
