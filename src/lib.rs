//! `std::sync` across processes and machines, on ZooKeeper.

#![forbid(unsafe_code)]
#![deny(missing_docs)]

#[cfg(feature = "testing")]
pub mod testing;
