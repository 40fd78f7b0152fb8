//! What a holder has, and can do.
//!
//! A [`Grant`] is its nodes and the lease on them. Under it, the stored `value` and the `poison` mark
//! change only behind a `fence`, and each `write` of a value happens exactly once.

mod fence;
mod grant;
mod poison;
mod value;
mod write;

pub(crate) use grant::Grant;
pub(crate) use poison::{Cause, Poison};
pub(super) use value::Durable;
pub(crate) use value::{Bytes, Encoded, Ticket};
