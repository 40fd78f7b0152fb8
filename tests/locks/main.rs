//! Every primitive as its user sees it, on a healthy network and one shared server.

use kit::{common, flavour, support};

mod auto_traits;
mod bad_input;
mod barrier;
mod batched;
mod client;
mod condvar;
mod directories;
mod format;
mod inspect;
mod killed;
mod logging;
mod multi_lock;
mod mutex;
mod once_lock;
mod processes;
mod reentrant;
mod requests;
mod robust;
mod rwlock;
mod semaphore;
mod stored;
mod suite;
