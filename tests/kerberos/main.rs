//! Kerberos against a real KDC and real servers. `.ci/kerberos` installs what this needs.

#[path = "../security/checks.rs"]
mod checks;
#[path = "../common/mod.rs"]
mod common;
#[allow(dead_code, reason = "most of it is for the tests of TLS")]
#[path = "../security/pki.rs"]
mod pki;
#[path = "../security/sasl_suite.rs"]
mod sasl_suite;

mod login;
mod new_key;
mod realm;
mod tickets;
