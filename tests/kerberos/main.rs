//! Kerberos against a real KDC and real servers. `.ci/kerberos` installs what this needs.

use kit::{checks, common, sasl_suite};

mod login;
mod new_key;
mod realm;
mod tickets;
