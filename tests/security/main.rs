//! Credentials, SASL, ACLs and TLS against real servers, and what must stay private to a process.

#[path = "../common/mod.rs"]
mod common;

mod acl;
mod certificates;
mod checks;
mod credentials;
mod impostor;
mod keytool;
mod password_files;
mod pem;
mod pki;
#[cfg(target_os = "linux")]
mod relay;
mod rotation;
mod sasl;
mod sasl_suite;
mod secrets;
mod tls;
mod users;
