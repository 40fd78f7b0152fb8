//! Credentials, ACLs and TLS against real servers, and what must stay private to a process.

#[path = "../common/mod.rs"]
mod common;

mod acl;
mod credentials;
mod pki;
#[cfg(target_os = "linux")]
mod relay;
mod secrets;
mod tls;
mod users;
