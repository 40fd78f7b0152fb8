//! Scripts of raw requests that keep the simulated ensemble honest. Each states what a client sees,
//! and runs on two [`Stage`]s: the simulation in `tests/model`, and three real servers in
//! `tests/ensemble`. They encode their own frames, and share no code with the library or the model.
//!
//! ```sh
//! cargo test -p model stage
//! cargo test --test ensemble
//! ```
//!
//! The model has these behaviours from ZooKeeper's source alone, since they cannot be staged:
//!
//! | Behaviour | Why not |
//! |---|---|
//! | Version 3.5 refuses `getEphemerals` | The tests' servers are newer. An opcode that no version knows takes the same path, and is staged. |
//! | A session's end is rounded up to a tick | From outside, that looks like a server that is a little late. |
//! | A leader that has lost its quorum steps down after `syncLimit` ticks | Its followers give up just as soon, so it is deposed for a moment at most. The script stops its pings to make that moment last. |
//! | A follower shows the old epoch until the first write of the new one | That depends on whether the leader chose to send it a snapshot. |
//! | A verdict goes to the newer of two handshakes at one follower | A client cannot tell whose verdict it has got. |
//! | The delete of a spent container hits a new one at its path | Nothing shows that the delete is waiting in the leader's queue. |

#![forbid(unsafe_code)]

pub mod data;
pub mod order;
pub mod quorum;
mod session;
pub mod sessions;
mod stage;
mod wire;

pub use stage::{Fault, PATIENCE, SERVERS, SYNC_LIMIT, Socket, Stage, THROTTLE_AFTER, TICK};

use session::Session;
use wire::{Answer, NODE_EXISTS};

/// Runs a script once every server serves. It leaves the stage fit for the next.
pub fn perform(stage: &dyn Stage, script: fn(&dyn Stage)) {
    let mut first = Session::await_open(stage, 0);
    let answer = first.ask(wire::create_read_only("/forbidden"));
    assert!(
        matches!(answer, Answer::Created(_) | Answer::Error(NODE_EXISTS)),
        "{answer:?}"
    );
    // A server that grants a new session has applied every earlier write.
    for server in 0..SERVERS {
        Session::await_open(stage, server);
    }
    script(stage);
}

/// Makes a test of each script, which hands it to the function `$run`.
#[macro_export]
macro_rules! tests {
    ($run:ident) => {
        $crate::tests! { $run:
            data::sequence_numbers_count_every_child_ever_created
            data::versions_count_changes_and_guard_writes
            data::a_multi_has_a_result_for_each_operation
            data::a_failed_multi_names_the_operation_at_fault_and_changes_nothing
            data::a_container_from_a_multi_is_reaped_only_once_it_has_had_a_child
            data::a_watch_fires_once_and_before_the_reply_that_shows_the_change
            data::watches_go_with_their_connection_and_nodes_with_their_session
            order::a_follower_answers_reads_from_what_it_has_applied
            order::a_request_that_comes_as_the_server_falls_asleep_is_answered
            order::a_commit_is_paired_with_a_request_by_session_and_xid_alone
            order::a_refusal_overtakes_earlier_replies
            order::a_request_is_throttled_and_the_next_is_executed
            order::a_request_behind_a_handshake_waits_for_the_verdict
            quorum::a_deposed_leader_answers_and_a_new_one_restarts_every_timer
            quorum::a_follower_without_a_leader_answers_for_the_sync_limit
            quorum::a_frozen_follower_goes_on_where_it_was
            sessions::a_server_that_is_behind_hangs_up_without_a_verdict
            sessions::a_request_is_stopped_once_its_session_has_moved
            sessions::a_request_is_executed_if_its_session_has_moved_and_come_back
            sessions::writes_through_a_follower_do_not_restart_the_timer
            sessions::an_expired_session_resumes_and_writes_until_its_turn
            sessions::a_session_is_refused_as_expired_before_its_nodes_go
        }
    };
    ($run:ident: $($module:ident::$script:ident)*) => {
        $(
            #[test]
            fn $script() {
                $run($crate::$module::$script);
            }
        )*
    };
}
