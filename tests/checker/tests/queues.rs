//! The order of a queue, and that it moves.

use super::*;

/// The first waiter asks at 100 and the second at `asked`, and the second is served first.
fn overtake(story: &mut Story, limit: Limit, asked: u64) {
    story.hold(1, PLAIN, 1, [0, 500]).ok();
    story.begin(2, 100, PLAIN, limit).granted(701, 3).ok();
    story
        .begin(3, asked, PLAIN, Limit::Forever)
        .granted(501, 2)
        .held(700)
        .ok();
}

#[test]
fn a_call_that_had_surely_joined_goes_first() {
    judge("has overtaken", [201, 199], |story, asked| {
        overtake(story, Limit::Forever, asked)
    });
}

#[test]
fn a_call_with_a_deadline_may_stay_out_of_the_queue() {
    let limits = [Limit::Cancel(ms(900)), Limit::Timeout(ms(900))];
    judge("has overtaken", limits, |story, limit| {
        overtake(story, limit, 300)
    });
}

#[test]
fn a_waiter_keeps_its_place_through_a_short_outage_only() {
    judge(
        "has overtaken",
        [Fault::Outage, Fault::Slowness],
        |story, fault| {
            story.fault(fault, Some(2), [400, 410]);
            overtake(story, Limit::Forever, 300);
        },
    );
}

#[test]
fn readers_and_writers_enter_in_the_order_of_their_tokens() {
    for (first, second) in [(PLAIN, SHARED), (SHARED, PLAIN)] {
        judge("joined before the holder", [4, 6], |story, token| {
            story.hold(1, first, 5, [10, 20]).ok();
            story.hold(2, second, token, [21, 30]).ok();
        });
    }
}

#[test]
fn a_free_lock_goes_to_its_waiter() {
    judge(
        "has waited for a free lock",
        [900, 800],
        |story, granted| {
            story.hold(1, PLAIN, 1, [0, 500]).ok();
            story
                .begin(2, 100, PLAIN, Limit::Forever)
                .granted(granted, 2)
                .ok();
        },
    );
}

#[test]
fn a_crashed_holders_lock_comes_free_in_the_end() {
    judge(
        "has waited for a free lock",
        [14_000, 4000],
        |story, granted| {
            story.hold(1, PLAIN, 1, [0, 500]);
            story.fault(Fault::Crash, Some(1), [500, 500]);
            story
                .begin(2, 100, PLAIN, Limit::Forever)
                .granted(granted, 2)
                .ok();
        },
    );
}

#[test]
fn nobody_waits_for_those_with_whom_it_could_share() {
    let permits = |wanted| Want::Permits { wanted, of: 3 };
    let cases = [
        (SHARED, [SHARED, PLAIN]),
        (permits(1), [permits(2), permits(3)]),
    ];
    for (waiter, holders) in cases {
        judge("with room for everyone", holders, |story, holder| {
            story.hold(1, holder, 1, [0, 500]).ok();
            let call = story.begin(2, 100, waiter, Limit::Forever);
            call.granted(501, 2).ok();
        });
    }
}
