//! The directories that contenders need, which come and go with them.
//!
//! Missing ones are made in one transaction with the node that needs them, and if nobody else has come
//! they go in one transaction with it too. So a lock that is taken once costs two writes, like any
//! other. A failed write is logged as well, so it pays to guess well how many levels are missing.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use crate::path::{self, LockPath};
use crate::session::{Call, LINGER, Made, Step};
use crate::zk::{Epoch, Fault, NodeKind, Request};

/// The most levels that one transaction makes, which keeps it small whatever the path.
pub(super) const MAX_LEVELS: usize = 8;
const MAX_SHAPES: usize = 64;

/// What a client knows of one queue's directory.
#[derive(Clone, Copy, Default)]
pub(in crate::recipe) enum Directory {
    #[default]
    Unknown,
    /// It was there, and is not for this client to delete.
    Found,
    /// This client has made it, and has nodes in it.
    InUse(Made),
    /// This client made it, and its last node there went at this time. Perhaps the directory did too.
    Left {
        made: Made,
        at: Instant,
        is_gone: bool,
    },
}

impl Directory {
    /// The client has a node here again. Returns how many levels are likely to be missing, if known.
    pub(super) fn enter(&mut self) -> Option<usize> {
        match *self {
            Directory::Unknown => None,
            Directory::Found | Directory::InUse(_) => Some(0),
            Directory::Left { made, at, is_gone } if is_gone || at.elapsed() > LINGER => {
                *self = Directory::Found;
                Some(made.levels)
            }
            Directory::Left { made, .. } => {
                *self = Directory::InUse(made);
                Some(0)
            }
        }
    }

    /// This client is to delete it once it is empty, whoever made it. `zxid` is that of a node in it.
    pub(in crate::recipe) fn adopt(&mut self, zxid: i64) {
        if !matches!(self, Directory::InUse(_)) {
            *self = Directory::InUse(Made::adopted(zxid));
        }
    }

    /// Whether the client was here a moment ago. A busy lock had better keep its directory.
    pub(super) fn is_warm(self) -> bool {
        matches!(self, Directory::Left { at, .. } if at.elapsed() < LINGER)
    }
}

/// For paths like one that the client has met, how many levels that one lacked. Paths are alike if they
/// have the same depth and the same top, as `/orders/1` and `/orders/2` do.
#[derive(Default)]
pub(in crate::recipe) struct Shapes(Mutex<HashMap<(usize, Box<str>), usize>>);

impl Shapes {
    pub(super) fn guess(&self, directory: &LockPath) -> usize {
        self.0.lock().get(&shape(directory)).copied().unwrap_or(0)
    }

    pub(super) fn note(&self, directory: &LockPath, missing: usize) {
        let mut shapes = self.0.lock();
        if shapes.len() >= MAX_SHAPES {
            shapes.clear();
        }
        shapes.insert(shape(directory), missing);
    }
}

fn shape(directory: &LockPath) -> (usize, Box<str>) {
    let mut segments = directory.as_str().split('/').skip(1);
    let (top, depth) = (segments.next().unwrap_or_default(), segments.count());
    (depth, if depth > 0 { top.into() } else { "".into() })
}

/// The creates for the lowest `levels` of `directory`, from the top. It gets `data`.
pub(super) fn creates(directory: &str, levels: usize, data: &[u8]) -> Vec<Request> {
    let create = |(level, path): (usize, &str)| {
        let data = if level == 0 { data } else { &[] };
        Request::create(Arc::from(path), data, NodeKind::Container)
    };
    let levels = path::ancestry(directory).take(levels).enumerate();
    let mut creates: Vec<_> = levels.map(create).collect();
    creates.reverse();
    creates
}

/// How many levels of `directory` are missing. If that is more than one transaction can make, this makes
/// the upper ones, and also returns how many.
pub(super) fn survey(call: &Call<'_>, epoch: Epoch, directory: &str) -> Step<(usize, usize)> {
    let reads = path::ancestry(directory).map(|it| Request::exists(it.into()));
    let replies = call.ask_all(epoch, reads.collect())?;
    // We may have no rights above the first that exists, not even to look.
    let missing = replies
        .iter()
        .take_while(|it| it.fault() == Some(Fault::NoNode));
    let missing = missing.count();
    let Some(upper) = path::ancestry(directory)
        .nth(MAX_LEVELS)
        .filter(|_| missing > MAX_LEVELS)
    else {
        return Ok((missing, 0));
    };
    for reply in call.ask_all(epoch, creates(upper, missing - MAX_LEVELS, &[]))? {
        match reply.ok() {
            // Someone else is making or deleting them. The caller will find out which.
            Ok(()) | Err(Fault::NodeExists | Fault::NoNode) => {}
            Err(fault) => return Err(fault.into()),
        }
    }
    Ok((MAX_LEVELS, missing - MAX_LEVELS))
}
