//! What a contender that finds the lock free has already read of it.
//!
//! Earlier holders wrote before their nodes went, and later ones are kept out. So reads that follow
//! a listing with nobody in the way are as good as reads after the grant, and save their round trips.

use super::ledger::Ledger;
use super::name;
use crate::path::{POISON, VALUE};
use crate::wire::Enlisted;

pub(crate) struct Preview {
    /// Whether an earlier holder left its poison mark.
    pub marked: bool,
    /// `None` if a value is stored and has yet to be read.
    pub ledger: Option<Ledger>,
}

impl Preview {
    /// `None` if the listing alone cannot tell whether the lock was free.
    pub(super) fn take(new: &mut Enlisted) -> Option<Preview> {
        let lists = |child: &str| new.listing.iter().any(|name| name == child);
        // Once the sequence has run out, ranking takes more reads, and a holder can leave during them.
        let (_, sequence) = name::parse(&new.name)?;
        (lists(&new.name) && !name::is_exhausted(sequence)).then(|| Preview {
            marked: lists(POISON),
            ledger: match lists(VALUE) {
                true => new.fetched.take().map(|found| Ledger::new(Some(found))),
                false => Some(Ledger::new(None)),
            },
        })
    }
}
