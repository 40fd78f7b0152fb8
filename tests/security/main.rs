//! Credentials, SASL, ACLs and TLS against real servers, and what must stay private to a process.

use kit::{checks, common, pki, sasl_suite};

mod acl;
mod certificates;
mod credentials;
mod impostor;
mod keytool;
mod password_files;
mod pem;
#[cfg(target_os = "linux")]
mod relay;
mod rotation;
mod sasl;
mod secrets;
mod tls;
mod users;
