//! Requests that have been sent, and the place where their replies arrive.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::fault::Fault;
use super::reply::Reply;
use crate::parker::Parker;

/// The replies to some requests, to be collected later.
///
/// Dropping it abandons them. A write is still sent, so that whatever follows it can count on that.
#[must_use]
pub(crate) struct Pending(Arc<Mailbox>);

struct Mailbox {
    /// The replies, and how many have yet to arrive.
    replies: Mutex<(Vec<Reply>, usize)>,
    parker: Arc<Parker>,
}

/// Where one reply goes.
pub(super) struct Recipient {
    mailbox: Weak<Mailbox>,
    index: usize,
}

impl Pending {
    /// `parker` is unparked when the last of `count` replies has arrived.
    pub(super) fn new(count: usize, parker: &Arc<Parker>) -> Pending {
        Pending(Arc::new(Mailbox {
            replies: Mutex::new((vec![Reply::Failed(Fault::Interrupted); count], count)),
            parker: parker.clone(),
        }))
    }

    pub(super) fn recipient(&self, index: usize) -> Recipient {
        let mailbox = Arc::downgrade(&self.0);
        Recipient { mailbox, index }
    }

    /// The replies in the order of their requests, once all have arrived. Take them only once.
    pub(crate) fn take(&self) -> Option<Vec<Reply>> {
        let (replies, missing) = &mut *self.0.replies.lock();
        (*missing == 0).then(|| std::mem::take(replies))
    }
}

impl Recipient {
    pub(super) fn is_abandoned(&self) -> bool {
        self.mailbox.strong_count() == 0
    }

    pub(super) fn deliver(mut self, reply: Reply) {
        self.answer(reply);
    }

    fn answer(&mut self, reply: Reply) {
        let Some(mailbox) = std::mem::take(&mut self.mailbox).upgrade() else {
            return;
        };
        let mut replies = mailbox.replies.lock();
        replies.0[self.index] = reply;
        replies.1 -= 1;
        let is_complete = replies.1 == 0;
        drop(replies);
        if is_complete {
            mailbox.parker.unpark();
        }
    }
}

/// However a connection ends, nobody waits for ever.
impl Drop for Recipient {
    fn drop(&mut self) {
        self.answer(Reply::Failed(Fault::Interrupted));
    }
}
