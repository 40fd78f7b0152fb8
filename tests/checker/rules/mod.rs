//! The contract, as rules over a [`Run`].

mod errors;
mod leases;
mod meetings;
mod order;
mod values;

use std::collections::BTreeMap;

use crate::calls::Call;
use crate::{Run, Violation};

/// The calls on one path, in the order in which they began.
type Calls<'a> = [&'a Call<'a>];

pub(crate) fn check(run: &Run<'_>) -> Vec<Violation> {
    let mut paths = BTreeMap::<&str, Vec<&Call<'_>>>::new();
    for call in run.calls {
        paths.entry(call.path).or_default().push(call);
    }
    let mut found = Vec::new();
    let mut landed = BTreeMap::new();
    for (&path, calls) in &paths {
        leases::check(run, calls, &mut found);
        order::check(run, calls, &mut found);
        meetings::check(run, calls, &mut found);
        errors::check(run, calls, &mut found);
        landed.insert(path, values::check(run, calls, &mut found));
    }
    leases::check_expiries(run, &mut found);
    values::check_transactions(run, &landed, &mut found);
    errors::check_warnings_and_leftovers(run, &mut found);
    found
}
