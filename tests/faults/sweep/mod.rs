//! Runs a scenario once to count its requests, then again for each of them with that request
//! lost, and with its reply lost. So the steps are whatever the client sends today.

mod locks;
mod meeting;
mod run;
mod values;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use run::{Fault, Lose, Run, Then};

use crate::stage::{each, pairs};

/// How many runs of one sweep go on at once. They mostly wait.
const WIDTH: usize = 12;

const RECOVERIES: [Then; 2] = [Then::Reconnect, Then::Expire];
const INTERRUPTIONS: [Then; 2] = [Then::Cancel, Then::TimeOut];

fn sweep(sequels: &[Then], scenario: impl Fn(&Run) + Send + Sync + 'static) {
    let scenario = Arc::new(scenario);
    let lanes = pairs(sequels, &[Lose::Request, Lose::Reply]);
    let steps = Arc::new(AtomicUsize::new(
        Run::play(sequels[0], None, &*scenario).steps,
    ));
    let next = Arc::new(AtomicUsize::new(0));

    let struck = each(0..WIDTH, move |_| {
        let advance = |case| (case < steps.load(SeqCst) * lanes.len()).then_some(case + 1);
        let mut struck = 0;
        while let Ok(case) = next.fetch_update(SeqCst, SeqCst, advance) {
            let (step, (then, lose)) = (case / lanes.len(), lanes[case % lanes.len()]);
            let scenario = Arc::clone(&scenario);
            let play = move |(then, fault)| Run::play(then, Some(fault), &*scenario).struck;
            if each([(then, Fault { lose, step })], play)[0] {
                struck += 1;
                // Timing may have spared the first run some requests, so go on until none is hit.
                steps.fetch_max(step + 2, SeqCst);
            }
        }
        struck
    });
    let struck: usize = struck.iter().sum();
    println!("{struck} messages were lost");
    assert!(struck > 0);
}
