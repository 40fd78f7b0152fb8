//! Runs a scenario once to list its requests, then again for each of them with that request
//! lost, and with its reply lost. So the steps are whatever the client sends today.

mod locks;
mod meeting;
mod run;
mod values;

use std::collections::HashSet;
use std::iter;
use std::sync::Arc;

use parking_lot::Mutex;
use run::{Fault, Lose, Run, Step, Then};

use crate::stage::{each, pairs};

/// How many runs of one sweep go on at once. They mostly wait.
const WIDTH: usize = 12;

const RECOVERIES: [Then; 2] = [Then::Reconnect, Then::Expire];
const INTERRUPTIONS: [Then; 2] = [Then::Cancel, Then::TimeOut];

fn sweep(sequels: &[Then], scenario: impl Fn(&Run) + Send + Sync + 'static) {
    let scenario = Arc::new(scenario);
    let agenda = Arc::new(Mutex::new(Agenda {
        lanes: pairs(sequels, &[Lose::Request, Lose::Reply]),
        ..Agenda::default()
    }));
    let steps = Run::play(sequels[0], None, &*scenario).steps;
    agenda.lock().learn(steps);

    let struck = each(0..WIDTH, move |_| {
        let mut struck = 0;
        for case in iter::from_fn(|| agenda.lock().cases.pop()) {
            let scenario = Arc::clone(&scenario);
            let play = move |(then, fault)| Run::play(then, Some(fault), &*scenario);
            let progress = each([case], play).remove(0);
            struck += usize::from(progress.struck);
            agenda.lock().learn(progress.steps);
        }
        struck
    });
    let struck: usize = struck.iter().sum();
    println!("{struck} messages were lost");
    assert!(struck > 0);
}

#[derive(Default)]
struct Agenda {
    lanes: Vec<(Then, Lose)>,
    known: HashSet<Step>,
    cases: Vec<(Then, Fault)>,
}

impl Agenda {
    /// Timing may spare one run a request that another sends, so every run can add steps.
    fn learn(&mut self, mut steps: Vec<Step>) {
        steps.retain(|&step| self.known.insert(step));
        for (step, (then, lose)) in pairs(&steps, &self.lanes) {
            self.cases.push((then, Fault { lose, step }));
        }
    }
}
