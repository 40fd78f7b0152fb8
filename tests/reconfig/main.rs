//! `ClientBuilder::follow_reconfiguration`, on ensembles whose members really change.

use kit::{common, pki, support};

mod ensemble;
mod listing;
mod replacement;
mod settings;
mod strangers;
