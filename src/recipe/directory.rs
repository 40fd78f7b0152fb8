//! Makes the directories that contenders need.

use std::sync::Arc;

use crate::session::{Call, Step};
use crate::zk::{Epoch, Fault, NodeKind, Request};

/// Others may delete an empty directory between two of our creates, but not for ever.
pub(super) const MAX_TRIES: usize = 100;

/// Creates a directory that was just found missing, with `data` in it. It works upwards and stops
/// at the first ancestor that exists, since we may have no rights above that.
pub(super) fn make(call: &Call<'_>, epoch: Epoch, path: &str, data: &[u8]) -> Step<()> {
    let mut missing = vec![path];
    let mut tries_left = MAX_TRIES + path.len();
    while let Some(&path) = missing.last() {
        let data = if missing.len() == 1 { data } else { &[] };
        let create = Request::create(Arc::from(path), data, NodeKind::Container);
        let result = call.ask_one(epoch, create).map(|reply| reply.ok());
        // Without a reply, it may have been made all the same.
        if !matches!(result, Ok(Err(_))) {
            call.session.directories.made(path);
        }
        let parent = path.rsplit_once('/').map(|(parent, _)| parent);
        match (
            result?,
            parent.filter(|it| !it.is_empty() && tries_left > 0),
        ) {
            (Ok(()) | Err(Fault::NodeExists), _) => drop(missing.pop()),
            (Err(Fault::NoNode), Some(parent)) => missing.push(parent),
            (Err(fault), _) => return Err(fault.into()),
        }
        tries_left = tries_left.saturating_sub(1);
    }
    Ok(())
}
