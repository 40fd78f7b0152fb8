//! Which outages may cost a lease, and for how long.

use super::*;

const NO_REASON: &str = "for no reason";

fn lose(story: &mut Story, at: u64) {
    story
        .hold(1, PLAIN, 1, [at, at])
        .lapsed(at + 1)
        .fail(Failure::Lost);
}

#[test]
fn an_outage_under_a_third_of_the_timeout_costs_nothing() {
    for fault in [Fault::Outage, Fault::Pause] {
        judge(NO_REASON, [999, 1000], |story, length| {
            story.fault(fault.clone(), None, [0, length]);
            lose(story, 500);
        });
    }
}

#[test]
fn a_new_connection_need_not_bear_an_outage() {
    judge(NO_REASON, [1501, 1499], |story, from| {
        story.add(1, 0, What::Connected);
        story.fault(Fault::Outage, Some(1), [from, 1600]);
        lose(story, 1600);
    });
}

#[test]
fn nor_need_one_that_has_just_had_an_outage() {
    judge(NO_REASON, [4851, 4849], |story, from| {
        story.fault(Fault::Outage, Some(1), [0, 100]);
        story.fault(Fault::Outage, Some(1), [from, 5000]);
        lose(story, 5000);
    });
}

#[test]
fn a_fault_explains_nothing_before_it_nor_long_after() {
    for times in [[998, 1000], [14_251, 14_249]] {
        judge(NO_REASON, times, |story, at| {
            story.strike(1, [1000, 2000]);
            lose(story, at);
        });
    }
}

#[test]
fn the_strict_share_leaves_out_what_severe_faults_excuse() {
    let share = |fault| {
        let mut story = Story::default();
        for (process, at) in [(1, 0), (1, 10_000), (2, 0), (2, 10_000)] {
            story.begin(process, at, Want::Inquire, Limit::Forever).ok();
        }
        story.fault(fault, Some(1), [5000, 5100]);
        crate::strict_share(&story.sorted(), CONDITIONS)
    };
    assert_eq!((share(Fault::Outage), share(Fault::Slowness)), (1.0, 0.75));
}
