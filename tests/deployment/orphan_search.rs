//! When a client asks the server for its session's nodes, to find those that it does not know of.

use crossbeam_channel::{Receiver, unbounded};

use crate::common::PATIENCE;
use crate::stage::*;

const GET_EPHEMERALS: i32 = 103;

/// Ends the next connection at its first request: after the handshake, but before the client counts
/// as connected. The channel delivers for each search after that.
fn break_the_next_connection(tap: &Tap) -> Receiver<()> {
    let (sender, searches) = unbounded();
    let mut breaking = Some(Treatment::Withhold);
    tap.treat(move |request| {
        if request.opcode() == GET_EPHEMERALS {
            let _ = sender.send(());
        }
        breaking.take().unwrap_or(Treatment::Pass)
    });
    searches
}

#[test]
fn a_search_follows_a_first_connection_that_came_and_went_unseen() {
    let tap = tap();
    let searches = break_the_next_connection(&tap);
    let _client = connect(&tap.address, LONG);
    searches.recv_timeout(PATIENCE).expect("no search");
    let counts = tap.counts();
    assert_eq!((counts.connections, counts.new_sessions), (2, 1));
}
