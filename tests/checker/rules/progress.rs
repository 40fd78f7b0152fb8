//! A lock does not stay free while someone waits for it, nor does anyone wait for those with whom
//! it could share.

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
    let unrest = || run.faults.unrest().iter();
    let in_use: Periods = uses.chain(unrest()).collect();
    let contested: Periods = contested(run, calls).into_iter().chain(unrest()).collect();
    for call in calls
        .iter()
        .filter(waits)
        .filter(|it| it.ended != Time::MAX)
    {
        let unexcused = |excuses: &Periods| {
            let mut gaps = excuses.gaps(call.began, call.returned()).into_iter();
            gaps.find(|&(from, to)| to - from > 2 * run.conditions.promptly)
        };
        if let Some((from, to)) = unexcused(&in_use) {
            found.push(call.violation(
                to,
                format_args!("has waited for a free lock since {from:.4?}"),
            ));
        } else if let Some((from, to)) = unexcused(&contested) {
            let what = format_args!("has waited since {from:.4?}, with room for everyone");
            found.push(call.violation(to, what));
        }
    }
}

/// The times in which there was a writer, or the holders and waiters wanted more permits than exist.
fn contested(run: &Run<'_>, calls: &Calls<'_>) -> Vec<(Time, Time)> {
    let (mut steps, mut room) = (Vec::new(), 0);
    for call in calls.iter() {
        let wanted = match call.want {
            Want::Permits { wanted, of } => {
                room = of as isize;
                wanted as isize
            }
            _ => call.is_exclusive().into(),
        };
        steps.extend([(call.began, wanted), (released(run, call), -wanted)]);
    }
    steps.sort_unstable();
    let mut wanted = 0;
    let is_contested = |pair: &&[(Time, isize)]| {
        wanted += pair[0].1;
        wanted > room
    };
    let pairs = steps.windows(2).filter(is_contested);
    pairs.map(|pair| (pair[0].0, pair[1].0)).collect()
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
