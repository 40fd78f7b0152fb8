//! The command in src/bin/zklock, for those who install it with `--example zklock`.

#[path = "../../src/bin/zklock/main.rs"]
mod program;

// Brings in `main`, and the modules, which name each other by `crate::`.
use program::*;
