//! The figures of a run.

use std::collections::{BTreeMap, BTreeSet};

use checker::{Event, What};

use crate::plan::CONDITIONS;
use crate::stalls::Extent;

pub fn print(events: &[Event]) {
    let (mut faults, mut outcomes) = (BTreeMap::<_, usize>::new(), BTreeMap::<_, usize>::new());
    let (mut stalls, mut leases, mut warnings, mut lost) = (0, 0, 0, BTreeSet::new());
    for event in events {
        match &event.what {
            What::Fault { .. } if Extent::of(event).is_some_and(|it| it.is_measured) => stalls += 1,
            What::Fault { description, .. } => {
                let kind = description.split(' ').next().unwrap_or_default();
                *faults.entry(kind).or_default() += 1;
            }
            What::Ended { outcome, .. } => {
                let name = outcome
                    .as_ref()
                    .map_or_else(|it| format!("{it:?}"), |_| "Ok".into());
                *outcomes.entry(name).or_default() += 1;
            }
            What::Granted { .. } => leases += 1,
            What::Lapsed { call } => drop(lost.insert(call)),
            What::Warned(_) => warnings += 1,
            _ => {}
        }
    }
    println!("faults: {faults:?}");
    println!("calls: {outcomes:?}, and {warnings} warnings");
    println!(
        "{} s, {:.0}% of it strict, {stalls} stalls of the machine: {} faults, {leases} leases, {} of them lost under a guard",
        events.last().map_or(0, |event| event.at.as_secs()),
        100.0 * checker::strict_share(events, CONDITIONS),
        faults.values().sum::<usize>(),
        lost.len(),
    );
}
