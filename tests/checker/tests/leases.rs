//! Exclusion, permits, tokens and evictions.

use super::*;

const BESIDE: &str = "holds the lock beside";
const TOKEN: &str = "has no larger token";

#[test]
fn exclusive_leases_do_not_overlap_whatever_the_fault() {
    judge(BESIDE, [19, 21], |story, second| {
        story.strike(1, [0, 30]);
        story.hold(1, PLAIN, 1, [10, 20]).ok();
        story.hold(2, PLAIN, 2, [second, 30]).ok();
    });
}

#[test]
fn only_a_reader_may_join_a_reader() {
    judge(BESIDE, [PLAIN, SHARED], |story, want| {
        story.hold(1, SHARED, 1, [10, 20]).ok();
        story.hold(2, want, 2, [15, 30]).ok();
    });
}

#[test]
fn a_downgrade_leaves_no_gap_for_a_writer() {
    judge(BESIDE, [22, 41], |story, rival| {
        let writer = story.hold(1, PLAIN, 1, [10, 20]).at(30).ok();
        story
            .begin(1, 21, SHARED, Limit::Continued(writer))
            .granted(30, 3)
            .held(40)
            .ok();
        story.hold(2, PLAIN, 4, [rival, rival + 1]).ok();
    });
}

#[test]
fn no_more_permits_are_out_than_there_are() {
    judge("makes 4 permits of 3", [2, 1], |story, wanted| {
        story
            .hold(1, Want::Permits { wanted: 2, of: 3 }, 1, [10, 20])
            .ok();
        story
            .hold(2, Want::Permits { wanted, of: 3 }, 2, [15, 30])
            .ok();
    });
}

#[test]
fn a_writers_token_grows() {
    judge(TOKEN, [5, 6], |story, token| {
        story.hold(1, PLAIN, 5, [10, 20]).ok();
        story.hold(1, PLAIN, token, [21, 30]).ok();
    });
}

#[test]
fn a_token_repeats_only_within_a_batch() {
    for refused in [(2, BATCHED), (1, PLAIN)] {
        judge(TOKEN, [refused, (1, BATCHED)], |story, (process, want)| {
            story.hold(process, want, 5, [10, 20]).ok();
            story.hold(1, BATCHED, 5, [21, 30]).ok();
        });
    }
}

#[test]
fn a_loss_is_final() {
    judge(
        "got its lease back",
        [[21, 22], [22, 21]],
        |story, [lapsed, held]| {
            story.strike(1, [0, 30]);
            story
                .hold(1, PLAIN, 1, [10, 20])
                .held(held)
                .lapsed(lapsed)
                .at(30)
                .fail(Failure::Lost);
        },
    );
}

#[test]
fn a_lease_ends_well_before_its_session() {
    judge("its session ended", [1100, 1300], |story, expired| {
        story.hold(1, PLAIN, 7, [10, 1000]).ok();
        story.add(0, expired, What::Expired { token: 7 });
    });
}

fn evict(story: &mut Story, token: u64) {
    let want = Want::Evict { victim: 1, token };
    story
        .begin(3, 20, want, Limit::Forever)
        .at(30)
        .end(Ok(true));
}

#[test]
fn an_evicted_holder_holds_nothing_afterwards() {
    judge("outlasts its eviction", [31, 29], |story, until| {
        story
            .hold(1, PLAIN, 1, [10, until])
            .lapsed(40)
            .fail(Failure::Lost);
        evict(story, 1);
    });
}

#[test]
fn an_evicted_holder_overlaps_its_successor_only_if_it_could_not_be_told() {
    // Someone else was cut off, or someone else was evicted.
    for refused in [(2, 1), (1, 9)] {
        judge(BESIDE, [refused, (1, 1)], |story, (cut_off, evicted)| {
            story.strike(cut_off, [15, 50]);
            story.hold(1, PLAIN, 1, [10, 29]).ok();
            evict(story, evicted);
            story.hold(2, PLAIN, 2, [25, 50]).ok();
        });
    }
}

#[test]
fn the_eviction_of_another_thread_costs_a_holder_nothing() {
    judge("lost its lease for no reason", [9, 1], |story, evicted| {
        story
            .hold(1, PLAIN, 1, [10, 20])
            .lapsed(25)
            .fail(Failure::Lost);
        evict(story, evicted);
    });
}

#[test]
fn a_holder_notices_a_deletion_within_a_second() {
    judge(BESIDE, [1031, 1029], |story, until| {
        story
            .hold(1, PLAIN, 1, [10, until])
            .lapsed(1040)
            .fail(Failure::Lost);
        story.fault(Fault::Deletion("/lock".into()), Some(1), [20, 30]);
        story.hold(2, PLAIN, 2, [25, 50]).ok();
    });
}

#[test]
fn a_deletion_excuses_no_hold_that_began_after_it() {
    judge(BESIDE, [31, 10], |story, from| {
        story.fault(Fault::Deletion("/lock".into()), Some(1), [20, 30]);
        story.hold(1, PLAIN, 1, [from, 100]).ok();
        story.hold(2, PLAIN, 2, [50, 60]).ok();
    });
}

#[test]
fn a_lost_init_stores_nothing() {
    judge(
        "after it lost its lease",
        [true, false],
        |story, has_lapsed| {
            let (once, first) = (Want::Once { is_robust: false }, Value { count: 1, id: 1 });
            story.strike(1, [10, 30]);
            let mut init = story.hold(1, once, 1, [10, 15]).saw(Value::default());
            if has_lapsed {
                init = init.lapsed(20);
            }
            init.wrote(first).fail(Failure::UnknownOutcome);
            story.begin(2, 50, once, Limit::Forever).saw(first).ok();
        },
    );
}
