//! The binary's crate root. main.rs cannot carry the attribute below, as examples/zklock includes it.

#![forbid(unsafe_code)]

#[path = "main.rs"]
mod program;

// Brings in `main`, and the modules, which name each other by `crate::`.
use program::*;
