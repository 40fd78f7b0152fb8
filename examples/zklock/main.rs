//! The command in src/bin/zklock, for those who install it with `--example zklock`.

include!("../../src/bin/zklock/main.rs");
