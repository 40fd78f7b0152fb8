//! Takes a contender's node away, with what must go before and after it.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};

use crate::path::LockPath;
use crate::session::{Core, Watch};
use crate::wire::{Fault, Line, Reply, Rider};

/// Runs after the node has gone, with its directory and the prefix of its name.
pub(super) type Epilogue = Box<dyn Fn(&Line<'_>, &LockPath, &str) -> Reply<()> + Send>;

/// What is known of a node that may exist. The client counts as owning it until this is dropped.
pub(super) struct Removal {
    core: Arc<Core>,
    directory: LockPath,
    pub prefix: String,
    /// The session on which a create was sent and not refused.
    pub session: Option<u64>,
    /// Known once a reply has come.
    pub found: Option<(Arc<str>, Watch)>,
    /// A child of the directory to delete first, provided that the node still exists.
    pub companion: Option<String>,
    pub epilogue: Option<Epilogue>,
    pub departures: Vec<Sender<()>>,
}

/// Lets a caller wait for a removal that runs in the background.
#[derive(Default)]
pub struct Departure(Vec<Receiver<()>>);

impl From<Receiver<()>> for Departure {
    fn from(departed: Receiver<()>) -> Departure {
        Departure(vec![departed])
    }
}

impl Departure {
    pub(crate) fn and(mut self, other: Departure) -> Departure {
        self.0.extend(other.0);
        self
    }

    pub(crate) fn wait_until(&self, deadline: Instant) {
        for departed in &self.0 {
            let _ = departed.recv_deadline(deadline);
        }
    }
}

impl Removal {
    pub(super) fn new(core: &Arc<Core>, directory: &LockPath, prefix: String) -> Removal {
        core.status.nodes.fetch_add(1, SeqCst);
        core.directories.enter(directory.full());
        core.keeper.rouse();
        Removal {
            core: core.clone(),
            directory: directory.clone(),
            prefix,
            session: None,
            found: None,
            companion: None,
            epilogue: None,
            departures: Vec::new(),
        }
    }

    pub(super) fn run_in_background(mut self) {
        if let Some((_, watch)) = &self.found {
            watch.update_own(|own| own.leaving = true);
        }
        if self.session.is_some() {
            let core = self.core.clone();
            core.pool.chore(move |line| self.run(line).map(drop));
        }
    }

    /// Safe to repeat. Returns whether this run deleted the node.
    pub(super) fn run(&mut self, line: &Line<'_>) -> Reply<bool> {
        let deleted = match &self.found {
            _ if self.session != Some(line.link.session) => false,
            Some((_, watch)) if watch.is_gone() => false,
            Some((path, watch)) => {
                watch.update_own(|own| own.leaving = true);
                if let Some(companion) = &self.companion {
                    // Fenced: once our node has gone, a poison mark may be the next holder's.
                    let reply =
                        line.delete(&self.directory.child(companion), &[Rider::Exists(path)]);
                    if reply == Err(Fault::Interrupted) {
                        return reply;
                    }
                }
                let deleted = line.delete(path, &[])?;
                watch.note_deleted();
                deleted
            }
            None => {
                let listing = line.children(self.directory.full(), false)?;
                match listing.iter().find(|name| name.starts_with(&self.prefix)) {
                    Some(name) => line.delete(&self.directory.child(name), &[])?,
                    None => false,
                }
            }
        };
        if let Some(epilogue) = &self.epilogue {
            epilogue(line, &self.directory, &self.prefix)?;
        }
        Ok(deleted)
    }
}

impl Drop for Removal {
    fn drop(&mut self) {
        self.core.directories.exit(self.directory.full());
        self.core.status.nodes.fetch_sub(1, SeqCst);
    }
}
