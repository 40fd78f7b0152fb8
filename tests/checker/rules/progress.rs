//! A lock does not stay free while someone waits for it.

use super::{Calls, limits, released};
use crate::calls::Call;
use crate::history::{Limit, Time, Want};
use crate::periods::Periods;
use crate::{Run, Violation};

pub(super) fn check(run: &Run<'_>, calls: &Calls<'_>, found: &mut Vec<Violation>) {
    // One with a deadline may stay out of the queue.
    let waits =
        |it: &&&Call<'_>| it.contends() && matches!(it.limit, Limit::Forever | Limit::Cancel(_));
    let uses = calls.iter().filter_map(|it| in_use(run, it));
    let excuses: Periods = uses.chain(run.faults.unrest().iter()).collect();
    for call in calls
        .iter()
        .filter(waits)
        .filter(|it| it.ended != Time::MAX)
    {
        let gaps = excuses.gaps(call.began, call.returned());
        if let Some((from, to)) = gaps
            .into_iter()
            .find(|&(from, to)| to - from > 2 * run.conditions.promptly)
        {
            found.push(call.violation(
                to,
                format_args!("has waited for a free lock since {from:.4?}"),
            ));
        }
    }
}

/// A time in which the call may have had the lock, or have been passing it on.
fn in_use(run: &Run<'_>, call: &Call<'_>) -> Option<(Time, Time)> {
    // These hold the lock before they record a grant, or record none.
    let is_unseen =
        call.want == Want::ClearPoison || matches!(call.limit, Limit::Part | Limit::Continued(_));
    let from = if is_unseen {
        call.began
    } else {
        call.returned()
    };
    let until = released(run, call).min(limits::given_up(run, call).unwrap_or(Time::MAX));
    call.contends().then_some((from, until))
}
