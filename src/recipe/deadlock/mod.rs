//! Finds threads that wait for each other's locks, in whatever processes they are.
//!
//! A thread that has waited a second while it holds other locks gets a `detector`, whose `search` runs on
//! a thread of its own. That leaves a `note` at each lock that the waiter holds, which says what it waits
//! for. It then follows the notes of those in the waiter's way, and looks for a cycle in the `graph`.
//!
//! Notes are read at different times, so a cycle counts only once one transaction has shown all of its
//! nodes to exist together. Its victim is the thread whose note is the youngest: all members agree on
//! which that is, and its search begins when the other notes are there already.

mod detector;
mod graph;
mod note;
mod search;

pub(crate) use detector::{Detector, Held};
pub(super) use note::Note;
pub(crate) use note::Place;
