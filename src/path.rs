//! Which paths may name a lock, and how any text becomes one.

use std::fmt;
use std::sync::Arc;

use crate::error::{Error, ErrorKind, Result};

const MAX_BYTES: usize = 4096;

/// The child of a lock's directory that holds its stored value.
pub(crate) const VALUE: &str = "_value";
/// The child that marks an unfinished exclusive section of a robust lock.
pub(crate) const POISON: &str = "_poison";
/// How the name of a condition variable's pending notification begins.
pub(crate) const SIGNAL: &str = "_signal-";
/// How the name of a barrier's note that a party may pass begins.
pub(crate) const RECEIPT: &str = "_passed-";

/// A checked path. It displays as the user wrote it and goes to the server with the chroot.
#[derive(Clone)]
pub(crate) struct LockPath {
    full: Arc<str>,
    chroot_len: usize,
}

/// `path`, its parent, and so on, up to but without the root.
pub(crate) fn ancestry(path: &str) -> impl Iterator<Item = &str> {
    let paths = std::iter::successors(Some(path), |path| Some(path.rsplit_once('/')?.0));
    paths.take_while(|path| !path.is_empty())
}

impl LockPath {
    /// `chroot` is empty or has been through [`clean`].
    pub(crate) fn new(chroot: &str, path: &str) -> Result<LockPath> {
        let path = clean(path, chroot.is_empty())?;
        Ok(LockPath {
            full: format!("{chroot}{path}").into(),
            chroot_len: chroot.len(),
        })
    }

    /// As [`new`](Self::new), for the top of a search, which may be the root.
    pub(crate) fn new_or_root(chroot: &str, path: &str) -> Result<LockPath> {
        if !path.is_empty() && path.bytes().all(|byte| byte == b'/') {
            Ok(LockPath {
                full: chroot.into(),
                chroot_len: chroot.len(),
            })
        } else {
            LockPath::new(chroot, path)
        }
    }

    pub(crate) fn as_str(&self) -> &str {
        match &self.full[self.chroot_len..] {
            "" => "/",
            path => path,
        }
    }

    /// The server's path. It is empty for the server's root.
    pub(crate) fn full(&self) -> &Arc<str> {
        &self.full
    }

    /// Another of the server's paths, as a client with this one's chroot writes it. One outside the
    /// chroot stays whole.
    pub(crate) fn without_chroot<'a>(&self, full: &'a str) -> &'a str {
        let inside = full.strip_prefix(&self.full[..self.chroot_len]);
        inside.filter(|it| it.starts_with('/')).unwrap_or(full)
    }

    /// The server's path of a child.
    pub(crate) fn child(&self, name: &str) -> Arc<str> {
        [&self.full, "/", name].concat().into()
    }

    pub(crate) fn subdirectory(&self, name: &str) -> LockPath {
        LockPath {
            full: self.child(name),
            chroot_len: self.chroot_len,
        }
    }

    pub(crate) fn error(&self, kind: ErrorKind, cause: impl fmt::Display) -> Error {
        Error::at(self.as_str(), kind, cause)
    }
}

impl fmt::Display for LockPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for LockPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

/// The path without trailing slashes, or the reason that it cannot be used.
pub(crate) fn clean(path: &str, from_root: bool) -> Result<&str> {
    if path.len() > MAX_BYTES {
        let start: String = path.chars().take(40).collect();
        return Err(Error::invalid(format_args!(
            "the path that begins {start:?} is too long: {} bytes, and the limit is {MAX_BYTES}",
            path.len()
        )));
    }
    let trimmed = path.trim_end_matches('/');
    let flaw = match trimmed.strip_prefix('/') {
        _ if path.is_empty() => Some("it is empty".into()),
        _ if trimmed.is_empty() => Some("it is the root; name a node below it".into()),
        _ if trimmed.trim() != trimmed => Some("it begins or ends with white space".into()),
        None => Some("it is relative, and must start with '/'".into()),
        Some(rest) if from_root && rest.split('/').next() == Some("zookeeper") => {
            Some("/zookeeper is reserved for the server".into())
        }
        Some(rest) => rest.split('/').find_map(segment_flaw),
    };
    match flaw {
        Some(flaw) => Err(Error::invalid(format_args!(
            "invalid path {path:?}: {flaw}"
        ))),
        None => Ok(trimmed),
    }
}

fn segment_flaw(segment: &str) -> Option<String> {
    let flaw = if segment.is_empty() {
        "it has an empty segment (\"//\")".into()
    } else if matches!(segment, "." | "..") {
        format!("ZooKeeper forbids the relative segment {segment:?}")
    } else if let Some(c) = segment.chars().find(|&c| is_forbidden(c)) {
        let class = if c.is_control() { "control " } else { "" };
        format!("ZooKeeper forbids the {class}character U+{:04X}", c as u32)
    } else if is_reserved(segment) {
        format!("{segment:?} is reserved for the nodes inside a lock")
    } else {
        return None;
    };
    Some(format!(
        "{flaw}; zklock::escape makes a segment of any text"
    ))
}

/// The server checks UTF-16 units and refuses surrogates, so everything past U+FFEF is out.
fn is_forbidden(c: char) -> bool {
    c.is_control() || matches!(c, '\u{e000}'..='\u{f8ff}' | '\u{fff0}'..)
}

/// A directory with such a name would pass for a part of the lock above it.
pub(crate) fn is_reserved(segment: &str) -> bool {
    let prefixed = [SIGNAL, RECEIPT]
        .iter()
        .any(|prefix| segment.starts_with(prefix));
    matches!(segment, VALUE | POISON) || prefixed || ends_as_contender(segment)
}

fn ends_as_contender(segment: &str) -> bool {
    let head = segment.trim_end_matches(|c: char| c.is_ascii_digit());
    let marker = head.trim_end_matches('-');
    let is_marked = ["-lock", "lock__", "__READ__", "__WRIT__"]
        .iter()
        .any(|end| marker.ends_with(end));
    segment.len() - head.len() >= 9 && (is_marked || marker == "lock" || marker.starts_with("_c_"))
}

/// Turns any text into one valid path segment. Different texts give different segments.
///
/// Ordinary text, in any script, stays as it is. What a path cannot hold becomes `%XX`, a UTF-8
/// byte at a time. The mapping is part of the stored format and will not change.
///
/// ```
/// assert_eq!(zklock::escape("zoë@example.com"), "zoë@example.com");
/// assert_eq!(zklock::escape("a/b"), "a%2Fb");
/// let path = format!("/locks/files/{}", zklock::escape("../etc"));
/// assert_eq!(path, "/locks/files/..%2Fetc");
/// ```
pub fn escape(key: &str) -> String {
    if key.is_empty() {
        return "%".into();
    }
    let special = matches!(key, "." | ".." | "zookeeper");
    let mut segment = String::with_capacity(key.len());
    for (at, c) in key.char_indices() {
        let rest = &key[at + c.len_utf8()..];
        let first = at == 0;
        if matches!(c, '/' | '%')
            || is_forbidden(c)
            || (first && special)
            || (rest.is_empty() && ends_as_contender(key))
            || (c == '_' && (first || rest.starts_with('_')))
            || (c.is_whitespace() && (first || rest.is_empty()))
        {
            let mut buffer = [0; 4];
            let bytes = c.encode_utf8(&mut buffer).bytes();
            segment.extend(bytes.map(|byte| format!("%{byte:02X}")));
        } else {
            segment.push(c);
        }
    }
    segment
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashMap;

    #[test]
    fn escaped_text_is_one_valid_segment_and_no_two_texts_share_it() {
        let pieces = [
            "",
            "/",
            "%",
            "2F",
            ".",
            "_",
            "_c_",
            "_value",
            "__lock__",
            "lock",
            "-lock-",
            "0000000001",
            " ",
            "\0",
            "é",
            "🔒",
            "\u{e000}",
            "zookeeper",
            SIGNAL,
        ];
        let mut rng = fastrand::Rng::with_seed(1);
        let mut seen = HashMap::new();
        for _ in 0..20_000 {
            let key: String = (0..rng.usize(..4))
                .map(|_| pieces[rng.usize(..pieces.len())])
                .collect();
            let segment = escape(&key);
            let path = format!("/{segment}");
            assert!(!segment.contains('/'), "{key:?}");
            assert_eq!(clean(&path, true).unwrap(), path);
            assert_eq!(*seen.entry(segment).or_insert(key.clone()), key);
        }
    }
}
