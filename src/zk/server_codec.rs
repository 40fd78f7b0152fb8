//! The server's side of the protocol: bytes to requests, and replies to bytes. The in-memory
//! ensemble and the relay both stand where a server would.

use std::cmp::Ordering;
use std::io;

use super::codec::{EVENT_XID, SessionKey, op, read_multi_header, write_multi_header};
use super::jute::{Frame, Reader, malformed};
use super::reply::{Change, Reply, Stat};
use super::request::{NodeKind, Request, WatchKind};

const IN_TRANSACTION: [i32; 6] = [
    op::CREATE,
    op::CREATE_WITH_STAT,
    op::CREATE_CONTAINER,
    op::DELETE,
    op::SET_DATA,
    op::CHECK,
];
/// The code of each operation after the one that has failed a transaction.
const NOT_TRIED: i32 = -2;

/// The session that is wanted, and the last zxid that the client has seen.
pub(super) fn read_handshake(mut frame: Reader<'_>) -> io::Result<(SessionKey, i64)> {
    let (_protocol_version, zxid_seen) = (frame.int()?, frame.long()?);
    let session = SessionKey::read(&mut frame)?.ok_or_else(malformed)?;
    Ok((session, zxid_seen))
}

pub(super) fn write_handshake(out: &mut Vec<u8>, session: &SessionKey) {
    let protocol_version = 0;
    session.write(Frame::new(out).int(protocol_version));
}

/// `None` for an operation that has no [`Request`], such as a ping. An ACL is dropped.
pub(super) fn read_request(op: i32, body: &mut Reader<'_>) -> io::Result<Option<Request>> {
    let version = |body: &mut Reader<'_>| body.int().map(|n| (n != -1).then_some(n));
    Ok(Some(match op {
        op::CREATE | op::CREATE_WITH_STAT | op::CREATE_CONTAINER => {
            let (path, data) = (body.text()?.into(), body.bytes()?);
            body.list(|entry| Ok((entry.int()?, entry.bytes()?, entry.bytes()?)))?;
            let kind = match body.int()? {
                0 => NodeKind::Persistent,
                1 => NodeKind::Ephemeral,
                2 => NodeKind::PersistentSequential,
                3 => NodeKind::EphemeralSequential,
                4 => NodeKind::Container,
                _ => return Err(malformed()),
            };
            Request::create(path, data, kind)
        }
        op::DELETE => Request::Delete {
            path: body.text()?.into(),
            version: version(body)?,
        },
        op::CHECK => Request::Check {
            path: body.text()?.into(),
            version: version(body)?,
        },
        op::SET_DATA => Request::set(body.text()?.into(), body.bytes()?, version(body)?),
        op::MULTI => {
            let mut operations = Vec::new();
            while let Some(op) = read_multi_header(body)? {
                if !IN_TRANSACTION.contains(&op) {
                    return Err(malformed());
                }
                operations.extend(read_request(op, body)?);
            }
            Request::Transaction(operations)
        }
        op::EXISTS | op::GET_DATA | op::GET_CHILDREN => {
            let (path, watch) = (body.text()?.into(), body.flag()?);
            match op {
                op::EXISTS => Request::Exists { path, watch },
                op::GET_DATA => Request::Get { path, watch },
                _ => Request::Children { path, watch },
            }
        }
        op::REMOVE_WATCHES => Request::RemoveWatch {
            path: body.text()?.into(),
            kind: match body.int()? {
                1 => WatchKind::Children,
                _ => WatchKind::Node,
            },
        },
        op::GET_EPHEMERALS => Request::Ephemerals {
            prefix: body.text()?.into(),
        },
        op::SYNC => Request::Sync,
        op::CLOSE_SESSION => Request::CloseSession,
        _ => return Ok(None),
    }))
}

/// Answers the operation `op`, which is no transaction. `zxid` is the last that the server has
/// applied.
pub(super) fn write_reply(out: &mut Vec<u8>, xid: i32, zxid: i64, op: i32, reply: &Reply) {
    let code = match reply {
        Reply::Failed(fault) => fault.code(),
        _ => 0,
    };
    write_body(Frame::new(out).int(xid).long(zxid).int(code), op, reply);
}

fn write_body(frame: &mut Frame<'_>, op: i32, reply: &Reply) {
    match reply {
        Reply::Done if op == op::SYNC => _ = frame.bytes("/"),
        Reply::Done | Reply::Failed(_) | Reply::Committed(_) | Reply::Aborted(..) => {}
        Reply::Created(path, stat) => {
            frame.bytes(&**path);
            if let Some(stat) = stat.filter(|_| op != op::CREATE) {
                write_stat(frame, &stat);
            }
        }
        Reply::Stat(stat) => write_stat(frame, stat),
        Reply::Node(node) => write_stat(frame.bytes(&node.data), &node.stat),
        Reply::Names(names) => {
            frame.int(names.len() as i32);
            names.iter().for_each(|name| _ = frame.bytes(&**name));
        }
    }
}

/// Answers a transaction, with one result for each of its `operations`.
pub(super) fn write_results(
    out: &mut Vec<u8>,
    xid: i32,
    zxid: i64,
    operations: &[Request],
    reply: &Reply,
) {
    if let Reply::Failed(_) = reply {
        return write_reply(out, xid, zxid, op::MULTI, reply);
    }
    let mut frame = Frame::new(out);
    frame.int(xid).long(zxid).int(0);
    if let Reply::Committed(replies) = reply {
        for (operation, reply) in operations.iter().zip(replies) {
            let op = result_type(operation);
            write_multi_header(&mut frame, op, 0);
            write_body(&mut frame, op, reply);
        }
    }
    if let Reply::Aborted(failed, fault) = reply {
        for index in 0..operations.len() {
            let code = match index.cmp(failed) {
                Ordering::Less => 0,
                Ordering::Equal => fault.code(),
                Ordering::Greater => NOT_TRIED,
            };
            write_multi_header(&mut frame, op::NONE, code);
            frame.int(code);
        }
    }
    write_multi_header(&mut frame, op::NONE, -1);
}

/// Of the nodes that a transaction creates, only a container has its `Stat` reported by every
/// version of ZooKeeper.
fn result_type(operation: &Request) -> i32 {
    match operation {
        Request::Create { kind, .. } if *kind == NodeKind::Container => op::CREATE_WITH_STAT,
        Request::Create { .. } => op::CREATE,
        Request::Delete { .. } => op::DELETE,
        Request::Set { .. } => op::SET_DATA,
        _ => op::CHECK,
    }
}

fn write_stat(frame: &mut Frame<'_>, stat: &Stat) {
    frame.long(stat.czxid).long(stat.mzxid);
    frame.long(stat.ctime).long(stat.mtime);
    frame.int(stat.version).int(stat.cversion);
    frame.int(stat.aversion).long(stat.ephemeral_owner);
    frame.int(stat.data_length).int(stat.num_children);
    frame.long(stat.pzxid);
}

pub(super) fn write_event(out: &mut Vec<u8>, path: &str, change: Change) {
    const CONNECTED: i32 = 3;
    let mut frame = Frame::new(out);
    frame.int(EVENT_XID).long(-1).int(0);
    frame.int(change as i32).int(CONNECTED).bytes(path);
}
