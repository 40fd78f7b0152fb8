//! Turns a writer into a reader, with no other writer in between.

use std::sync::atomic::Ordering::SeqCst;

use super::fence::{self, Fence};
use super::grant::Grant;
use super::name::{self, Role};
use super::node::NewNode;
use super::stored_value::StoredValue;
use crate::error::Result;
use crate::logging::debug;
use crate::zk::{Fault, NodeKind, Request};

impl Grant {
    /// Adds a read node in this writer's place in the queue. `None` if the sequence has run out,
    /// since a new node would then rank last; the reader must keep the write node.
    pub(crate) fn downgraded(&self) -> Result<Option<Grant>> {
        let Fence { session, path, .. } = &self.fence;
        let writer = (self.state.lock().nodes.last())
            .map(|it| (name::parse(&it.name), it.stat, it.removal.sibling.clone()));
        let Some((Some((_, sequence)), stat, sibling)) = writer else {
            return Ok(None);
        };
        if name::is_exhausted(sequence) {
            return Ok(None);
        }
        sibling.has_led.store(false, SeqCst);
        let name = format!("{}{sequence:010}", Role::Read.fresh_prefix(session.tag));
        let (fences, node_path) = ([&self.fence], path.child(&name));
        let mut reader = NewNode::named(session, path, path, name)?;
        let create = Request::create(node_path.clone(), session.identity(), NodeKind::Ephemeral);
        let request = fence::transaction(&fences, vec![create]);
        fence::while_held(&fences, |epoch| {
            reader.removal.sent_in = Some(epoch.session);
            match fence::outcome(&fences, session.ask(epoch, request.clone())) {
                Ok(_) | Err(Fault::NodeExists) => Ok(()),
                Err(fault) => Err(fault),
            }
        })
        .map_err(|fault| fence::error(&fences, fault))?;
        reader.note_created(&node_path, stat);
        Ok(reader.into_owned().and_then(|node| {
            debug!("{path}: downgraded to {}", node.name);
            let grant = Grant::new(
                session,
                path,
                self.lease().moved_to(node.watched.clone()),
                vec![node],
            )?;
            grant.learn(self.value.get().and_then(StoredValue::durable), false);
            Some(grant)
        }))
    }

    /// Releases this writer's node, and hands `reader` whatever was asked of it.
    pub(crate) fn release_to(&self, reader: &Grant) {
        if let Some(node) = self.state.lock().nodes.last_mut() {
            node.removal.pass_requests_to(&reader.fence.node);
        }
        // The read node stands on its own, whatever has become of the write node.
        let _ = self.release();
    }
}
