//! The client's side of the protocol: requests to bytes, and bytes to replies.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::fault::Fault;
use super::jute::{Frame, Reader, malformed};
use super::reply::{Change, Node, Reply, Stat};
use super::request::{NodeKind, Request, WatchKind};
use crate::acl::AclEntry;

pub(crate) mod op {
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
    pub const REMOVE_WATCHES: i32 = 18;
    pub const CREATE_CONTAINER: i32 = 19;
    pub const AUTH: i32 = 100;
    pub const SASL: i32 = 102;
    pub const GET_EPHEMERALS: i32 = 103;
    pub const CLOSE_SESSION: i32 = -11;
    /// In a multi: a failed operation, or the end of the list.
    pub const NONE: i32 = -1;
}

/// An xid numbers a request, and comes back in its reply. These two are reserved.
pub(super) const EVENT_XID: i32 = -1;
pub(super) const AUTH_XID: i32 = -4;

/// A session, as a handshake asks for it or grants it. An id of 0 asks for a new one.
#[derive(Clone)]
pub(super) struct SessionKey {
    pub id: i64,
    pub password: Vec<u8>,
    pub timeout: Duration,
}

impl SessionKey {
    pub(super) fn blank(timeout: Duration) -> SessionKey {
        SessionKey {
            id: 0,
            password: vec![0; 16],
            timeout,
        }
    }

    /// Reads the fields with which both halves of a handshake end. `None` if the timeout is zero,
    /// which is how a server says that a session has expired.
    pub(super) fn read(frame: &mut Reader<'_>) -> io::Result<Option<SessionKey>> {
        let (timeout, id, password) = (frame.int()?, frame.long()?, frame.bytes()?);
        Ok((timeout > 0).then(|| SessionKey {
            id,
            password: password.into(),
            timeout: Duration::from_millis(timeout as u64),
        }))
    }

    pub(super) fn write(&self, frame: &mut Frame<'_>) {
        let timeout = self.timeout.as_micros().div_ceil(1000);
        frame.int(timeout.min(i32::MAX as u128) as i32);
        // The flag would allow a read-only server.
        frame.long(self.id).bytes(&self.password).flag(false);
    }
}

pub(super) fn write_handshake(out: &mut Vec<u8>, session: &SessionKey, zxid_seen: i64) {
    let protocol_version = 0;
    session.write(Frame::new(out).int(protocol_version).long(zxid_seen));
}

pub(super) fn read_handshake(mut frame: Reader<'_>) -> io::Result<Option<SessionKey>> {
    let _protocol_version = frame.int()?;
    SessionKey::read(&mut frame)
}

fn opcode(request: &Request) -> i32 {
    match request {
        Request::Create { kind, .. } => match kind {
            NodeKind::Container => op::CREATE_CONTAINER,
            NodeKind::EphemeralSequential => op::CREATE_WITH_STAT,
            _ => op::CREATE,
        },
        Request::Delete { .. } => op::DELETE,
        Request::Set { .. } => op::SET_DATA,
        Request::Check { .. } => op::CHECK,
        Request::Transaction(_) => op::MULTI,
        Request::Exists { .. } => op::EXISTS,
        Request::Get { .. } | Request::GetLarge { .. } => op::GET_DATA,
        Request::Children { .. } => op::GET_CHILDREN,
        Request::RemoveWatch { .. } => op::REMOVE_WATCHES,
        Request::Ephemerals { .. } => op::GET_EPHEMERALS,
        Request::Sync => op::SYNC,
        Request::CloseSession => op::CLOSE_SESSION,
    }
}

/// Returns the opcode, which [`read_reply`] needs.
pub(super) fn write_request(
    out: &mut Vec<u8>,
    xid: i32,
    request: &Request,
    acl: &[AclEntry],
) -> i32 {
    let op = opcode(request);
    write_body(Frame::new(out).int(xid).int(op), request, acl);
    op
}

fn write_body(frame: &mut Frame<'_>, request: &Request, acl: &[AclEntry]) {
    const ANY_VERSION: i32 = -1;
    match request {
        Request::Create { path, data, kind } => {
            frame.bytes(&**path).bytes(data).int(acl.len() as i32);
            for entry in acl {
                frame.int(entry.permissions.bits());
                frame.bytes(&entry.scheme).bytes(&entry.id);
            }
            frame.int(*kind as i32)
        }
        Request::Delete { path, version } | Request::Check { path, version } => {
            frame.bytes(&**path).int(version.unwrap_or(ANY_VERSION))
        }
        Request::Set {
            path,
            data,
            version,
        } => frame
            .bytes(&**path)
            .bytes(data)
            .int(version.unwrap_or(ANY_VERSION)),
        Request::Transaction(operations) => {
            for operation in operations {
                // In a transaction, a server gives a `Stat` only for a container.
                let op = match opcode(operation) {
                    op::CREATE_WITH_STAT => op::CREATE,
                    op => op,
                };
                write_multi_header(frame, op, -1);
                write_body(frame, operation, acl);
            }
            write_multi_header(frame, op::NONE, -1);
            frame
        }
        Request::Exists { path, watch }
        | Request::Get { path, watch }
        | Request::Children { path, watch } => frame.bytes(&**path).flag(*watch),
        Request::GetLarge { path } => frame.bytes(&**path).flag(false),
        Request::RemoveWatch { path, kind } => frame.bytes(&**path).int(match kind {
            WatchKind::Children => 1,
            WatchKind::Node => 2,
        }),
        Request::Ephemerals { prefix } => frame.bytes(&**prefix),
        Request::Sync => frame.bytes("/"),
        Request::CloseSession => frame,
    };
}

/// Comes before each operation of a multi and each of its results. `op::NONE` with the code -1
/// ends the list.
pub(super) fn write_multi_header(frame: &mut Frame<'_>, op: i32, code: i32) {
    frame.int(op).flag((op, code) == (op::NONE, -1)).int(code);
}

/// The opcode, or `None` at the end of the list.
pub(super) fn read_multi_header(frame: &mut Reader<'_>) -> io::Result<Option<i32>> {
    let (op, is_end, _code) = (frame.int()?, frame.flag()?, frame.int()?);
    Ok((!is_end).then_some(op))
}

/// Reads the body of a successful reply to the operation `op`.
pub(super) fn read_reply(op: i32, body: &mut Reader<'_>) -> io::Result<Reply> {
    Ok(match op {
        op::CREATE => Reply::Created(body.text()?.into(), None),
        op::CREATE_WITH_STAT | op::CREATE_CONTAINER => {
            Reply::Created(body.text()?.into(), Some(read_stat(body)?))
        }
        op::EXISTS | op::SET_DATA => Reply::Stat(read_stat(body)?),
        op::GET_DATA => Reply::Node(Node {
            data: body.bytes()?.into(),
            stat: read_stat(body)?,
        }),
        op::GET_CHILDREN | op::GET_EPHEMERALS => {
            Reply::Names(body.list(|body| body.text().map(Arc::from))?.into())
        }
        op::MULTI => read_transaction(body)?,
        _ => Reply::Done,
    })
}

fn read_transaction(body: &mut Reader<'_>) -> io::Result<Reply> {
    let (mut replies, mut rolled_back) = (Vec::new(), 0);
    while let Some(op) = read_multi_header(body)? {
        match op {
            op::MULTI => return Err(malformed()),
            // In a failed transaction, the operations before the one at fault have the code 0.
            op::NONE => match body.int()? {
                0 => rolled_back += 1,
                code => return Ok(Reply::Aborted(rolled_back, Fault::from_code(code))),
            },
            op => replies.push(read_reply(op, body)?),
        }
    }
    if rolled_back == 0 && !replies.is_empty() {
        Ok(Reply::Committed(replies))
    } else {
        Err(malformed())
    }
}

fn read_stat(body: &mut Reader<'_>) -> io::Result<Stat> {
    Ok(Stat {
        czxid: body.long()?,
        mzxid: body.long()?,
        ctime: body.long()?,
        mtime: body.long()?,
        version: body.int()?,
        cversion: body.int()?,
        aversion: body.int()?,
        ephemeral_owner: body.long()?,
        data_length: body.int()?,
        num_children: body.int()?,
        pzxid: body.long()?,
    })
}

/// `None` for an event that is not about a change of a node.
pub(super) fn read_event(mut body: Reader<'_>) -> io::Result<Option<(Arc<str>, Change)>> {
    let (number, _state, path) = (body.int()?, body.int()?, body.text()?);
    let changes = [
        Change::Created,
        Change::Deleted,
        Change::Data,
        Change::Children,
    ];
    let change = changes.into_iter().find(|&change| change as i32 == number);
    Ok(change.map(|change| (path.into(), change)))
}
