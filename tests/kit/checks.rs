//! Assertions that the tests of credentials, SASL and TLS share.

use std::fmt::Debug;

use zklock::{Client, ErrorKind, ZkMutex};

use crate::common::PATIENCE;

/// Adds one to the counter at `path`, and returns the sum.
pub fn increment(client: &Client, path: &str) -> zklock::Result<u32> {
    let counter = ZkMutex::stored(client, path, 0)?;
    let mut guard = counter.try_lock_for(PATIENCE)?;
    *guard += 1;
    let sum = *guard;
    guard.unlock().map(|()| sum)
}

#[track_caller]
pub fn assert_fails(outcome: zklock::Result<impl Debug>, kind: ErrorKind, words: &[&str]) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "no {word:?} in: {error}");
    }
}

/// The ways in which a program prints bytes.
pub fn spellings(secret: &[u8]) -> [String; 5] {
    let unbracketed = |list: String| list.trim_matches(['[', ']']).to_owned();
    [
        String::from_utf8_lossy(secret).into_owned(),
        secret.escape_ascii().to_string(),
        unbracketed(format!("{secret:?}")),
        unbracketed(format!("{secret:02x?}")),
        secret.iter().map(|byte| format!("{byte:02x}")).collect(),
    ]
}
