//! Reads the server's replies, and writes those for the crate, which panics on a malformed one.

use std::io;
use std::time::Duration;

use super::jute::{Frame, Reader, STAT_BYTES, code, malformed, op, xid};

/// The xid of every reply to the crate, whose own count would in time run into the reserved ones.
pub(super) const ANY_XID: i32 = 1;
pub(super) const DELETED: i32 = 2;

/// What a server grants in a handshake.
pub(super) struct Session {
    pub timeout: Duration,
    pub id: i64,
    pub password: Vec<u8>,
}

/// `None` if the session that was to be resumed has expired.
pub(super) fn granted(mut reply: Reader<'_>) -> io::Result<Option<Session>> {
    let (_, timeout, id, password) = (reply.int()?, reply.int()?, reply.long()?, reply.bytes()?);
    Ok((timeout > 0).then(|| Session {
        timeout: Duration::from_millis(timeout as u64),
        id,
        password: password.into(),
    }))
}

pub(super) fn answer(local: &mut Vec<u8>, status: i32, body: &[u8]) {
    Frame::new(local).reply(ANY_XID, status).raw(body);
}

pub(super) fn denied(cause: &str) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, cause)
}

/// Passes the codes that concern one request. The others end the connection, and the next
/// handshake tells whether the session lives.
pub(super) fn vet(status: i32) -> io::Result<i32> {
    match status {
        code::SESSION_EXPIRED | code::SESSION_MOVED | code::CONNECTION_LOSS => {
            Err(io::Error::other("the server no longer serves this session"))
        }
        code::THROTTLED => Err(io::Error::other("the server is overloaded")),
        code::SASL_REQUIRED => Err(denied(
            "the server demands other credentials (SASL is not supported)",
        )),
        status => Ok(status),
    }
}

pub(super) fn checked_body(op: i32, status: i32, mut body: Reader<'_>) -> io::Result<&[u8]> {
    let whole = body.0;
    match op {
        _ if status != code::OK => {}
        op::CREATE => drop(body.text()?),
        op::GET_CHILDREN => body.texts(drop)?,
        op::EXISTS | op::SET_DATA => drop(body.take(STAT_BYTES)?),
        op::GET_DATA => drop((body.bytes()?, body.take(STAT_BYTES)?)),
        _ => {}
    }
    Ok(&whole[..whole.len() - body.0.len()])
}

/// The result of a multi, as the reply to its last operation.
pub(super) fn outcome(mut results: Reader<'_>, riders: usize) -> io::Result<(i32, &[u8])> {
    let mut body: &[u8] = &[];
    let mut failed = false;
    for index in 0..=riders {
        match results.step()? {
            op::NONE => match vet(results.int()?)? {
                code::OK => failed = true,
                code::NO_NODE if index < riders => {
                    return Ok((code::NOT_REACHED, &[]));
                }
                status => return Ok((status, &[])),
            },
            op => body = results.take(checked_body(op, code::OK, results)?.len())?,
        }
    }
    if failed {
        Err(malformed())
    } else {
        Ok((code::OK, body))
    }
}

/// Adds one reply to the answer for a sequential create. The crate takes that as a path, so it is
/// text: "czxid/name", "/child" for each child, and "\0version\0data". A read that fails is left out,
/// as is data that is not text.
pub(super) fn gather(
    gathered: &mut Result<String, i32>,
    op: i32,
    status: i32,
    mut reply: Reader<'_>,
) -> io::Result<()> {
    match (op, status, gathered.as_mut()) {
        (op::CREATE_WITH_STAT, code::OK, Ok(text)) => {
            let (_, name) = reply.text()?.rsplit_once('/').ok_or_else(malformed)?;
            *text = format!("{}/{name}", reply.long()?);
        }
        (op::CREATE_WITH_STAT, ..) => *gathered = Err(status),
        (op::GET_CHILDREN, code::OK, Ok(text)) => reply.texts(|child| text.extend(["/", child]))?,
        (op::GET_DATA, code::OK, Ok(text)) => {
            let (data, _zxids_and_times, version) = (reply.bytes()?, reply.take(32)?, reply.int()?);
            if let Ok(data) = str::from_utf8(data) {
                text.extend([&format!("\0{version}\0"), data]);
            }
        }
        _ => {}
    }
    match gathered {
        // It would cut the listing short, and could hide the holder.
        Ok(text) if op != op::GET_DATA && text.contains('\0') => Err(malformed()),
        _ => Ok(()),
    }
}

pub(super) fn pass_event(mut event: Reader<'_>, local: &mut Vec<u8>) -> io::Result<()> {
    let (kind, _, path) = (event.int()?, event.int()?, event.text()?);
    // Created, deleted, data changed, children changed.
    if (1..=4).contains(&kind) {
        announce(local, kind, path);
    }
    Ok(())
}

pub(super) fn announce(local: &mut Vec<u8>, event: i32, path: &str) {
    const CONNECTED: i32 = 3;
    Frame::new(local)
        .reply(xid::EVENT, code::OK)
        .int(event)
        .int(CONNECTED)
        .bytes(path);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn enlisted(path: &str, child: &str) -> io::Result<Result<String, i32>> {
        let (mut created, mut listing, mut gathered) = (Vec::new(), Vec::new(), Ok(String::new()));
        Frame::new(&mut created).bytes(path).long(7);
        Frame::new(&mut listing).int(1).bytes(child);
        for (op, frame) in [(op::CREATE_WITH_STAT, created), (op::GET_CHILDREN, listing)] {
            gather(&mut gathered, op, code::OK, Reader(&frame[4..]))?;
        }
        Ok(gathered)
    }

    #[test]
    fn a_name_with_a_nul_is_malformed() {
        assert_eq!(enlisted("/lock/a", "b").unwrap(), Ok("7/a/b".into()));
        assert!(enlisted("/lock/a", "b\0").is_err());
        assert!(enlisted("/lock/a\0", "b").is_err());
    }
}
