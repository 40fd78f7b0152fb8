//! Watchers of a value, and of the contenders.

use super::*;

const INITIAL: Value = Value { count: 0, id: 0 };
const FIRST: Value = Value { count: 1, id: 1 };

fn first_call(story: &mut Story, at: u64) -> Steps<'_> {
    story.begin(3, at, Want::Look, Limit::Forever)
}

fn cached_call(story: &mut Story, at: u64, after: CallId) -> Steps<'_> {
    story.begin(
        3,
        at,
        Want::Follow {
            after,
            is_cached: true,
        },
        Limit::Forever,
    )
}

fn write(story: &mut Story) {
    story
        .hold(1, PLAIN, 1, [10, 20])
        .saw(INITIAL)
        .wrote(FIRST)
        .ok();
}

fn list(steps: Steps<'_>, members: &[CallId]) -> CallId {
    let members = members.into();
    steps.add(|call| What::Listed { call, members }).ok()
}

#[test]
fn only_a_cache_may_lag_and_only_for_a_moment() {
    for refused in [(500, true), (50, false)] {
        judge(
            "had landed",
            [refused, (50, true)],
            |story, (at, is_cached)| {
                write(story);
                let after = first_call(story, 0).saw(INITIAL).ok();
                story
                    .begin(3, at, Want::Follow { after, is_cached }, Limit::Forever)
                    .saw(INITIAL)
                    .ok();
            },
        );
    }
}

#[test]
fn a_watcher_lags_under_a_fault_until_that_is_over() {
    judge("had landed", [20_000, 500], |story, at| {
        story.strike(3, [5, 400]);
        write(story);
        let after = first_call(story, 0).saw(INITIAL).ok();
        cached_call(story, at, after).saw(INITIAL).ok();
    });
}

#[test]
fn no_fault_lets_a_watcher_go_back() {
    judge("has gone back", [INITIAL, FIRST], |story, value| {
        story.strike(3, [5, 400]);
        write(story);
        let after = first_call(story, 30).saw(FIRST).ok();
        cached_call(story, 40, after).saw(value).ok();
    });
}

#[test]
fn the_contenders_are_those_who_are_there() {
    let cases: [(_, &[CallId]); 3] = [
        ("does not list", &[]),
        ("which has gone", &[1, 2]),
        ("no contender", &[0, 2]),
    ];
    for (reason, refused) in cases {
        judge(reason, [refused, &[2]], |story, members| {
            story.hold(1, SHARED, 1, [10, 20]).ok();
            story.hold(2, SHARED, 2, [10, 2000]).ok();
            list(first_call(story, 1000), members);
        });
    }
}

#[test]
fn a_contender_that_has_left_does_not_come_back() {
    judge("has gone back", [&[1][..], &[]], |story, members| {
        story.hold(1, SHARED, 1, [10, 20]).ok();
        let after = list(first_call(story, 15), &[1]);
        let after = list(cached_call(story, 25, after), &[]);
        list(cached_call(story, 30, after), members);
    });
}

#[test]
fn a_watcher_does_not_time_out_on_a_change() {
    judge("has missed", [true, false], |story, has_changed| {
        if has_changed {
            write(story);
        }
        let after = first_call(story, 0).saw(INITIAL).ok();
        let want = Want::Follow {
            after,
            is_cached: false,
        };
        let call = story.begin(3, 5, want, Limit::Timeout(ms(500)));
        call.at(505).fail(Failure::TimedOut);
    });
}
