//! Values that can be deleted under their lock, and jobs that must not run twice.

use kit::{common, stage, support};

mod way;

mod faults;
mod once;
mod poison;
mod sparse;
