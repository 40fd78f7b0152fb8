//! Runs the crate `scripts` on three real servers. `tests/model` runs it on the simulated ensemble.

mod bystander;
mod debugger;
mod sleeping;
mod stage;

use std::panic::{self, AssertUnwindSafe};
use std::sync::LazyLock;

use crossbeam_channel::{Receiver, Sender, unbounded};
use scripts::Stage;

use stage::Real;

/// How many scripts run at a time. Each has a cluster to itself, and passes it on.
const CLUSTERS: usize = 2;

/// `None` stands for a cluster that has yet to be started.
type Slot = Option<Real>;

static IDLE: LazyLock<(Sender<Slot>, Receiver<Slot>)> = LazyLock::new(|| {
    let (sender, receiver) = unbounded();
    (0..CLUSTERS).for_each(|_| sender.send(None).unwrap());
    (sender, receiver)
});

scripts::tests!(run);

fn run(script: fn(&dyn Stage)) {
    let (sender, receiver) = &*IDLE;
    let slot = receiver.recv().unwrap();
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        let stage = slot.unwrap_or_else(Real::start);
        scripts::perform(&stage, script);
        stage
    }));
    match outcome {
        Ok(stage) => sender.send(Some(stage)).unwrap(),
        Err(failure) => {
            // Its cluster may still have had a fault, and is gone.
            sender.send(None).unwrap();
            panic::resume_unwind(failure);
        }
    }
}
