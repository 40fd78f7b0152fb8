//! Cuts one direction of a connection into ZooKeeper's length-prefixed frames.

use std::io::{self, Write};

use crate::testing::link::Deliver;

/// Shows `inspect` each frame's body before it is written, and whether it is the handshake. An
/// error from `inspect` ends the connection there.
pub(super) fn inspecting(
    mut inspect: impl FnMut(&[u8], bool) -> io::Result<()> + Send,
) -> impl Deliver {
    let (mut pending, mut framed, mut handshake) = (Vec::new(), None, true);
    move |bytes: &[u8], to: &mut dyn Write| {
        // A handshake's length starts with a zero byte; TLS and four-letter words never do.
        if !*framed.get_or_insert(bytes.first() == Some(&0)) {
            return to.write_all(bytes);
        }
        pending.extend_from_slice(bytes);
        while let Some(body) = sized(&pending) {
            let end = 4 + body.len();
            inspect(body, std::mem::take(&mut handshake))?;
            to.write_all(&pending[..end])?;
            pending.drain(..end);
        }
        Ok(())
    }
}

/// The integer at `offset`.
pub(super) fn int(bytes: &[u8], offset: usize) -> Option<i32> {
    Some(i32::from_be_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// The length-prefixed bytes at the start, if they are all there.
pub(super) fn sized(bytes: &[u8]) -> Option<&[u8]> {
    bytes.get(4..)?.get(..usize::try_from(int(bytes, 0)?).ok()?)
}
