//! Sessions that move, and sessions that expire.

use std::time::Duration;

use crate::data::errors;
use crate::session::{Refusal, Session};
use crate::stage::{Fault, Stage};
use crate::wire::Answer::{self, Data, Error, HungUp};
use crate::wire::*;

const SHORT: Duration = Duration::from_secs(2);

pub fn a_server_that_is_behind_hangs_up_without_a_verdict(stage: &dyn Stage) {
    let [leader, follower, _] = stage.roles();
    let mut client = Session::open(stage, leader);

    stage.begin(Fault::Lag, follower);
    client.fresh_node();
    let refusal = |seen| client.resume(stage, follower, seen).err();
    assert_eq!(refusal(client.zxid), Some(Refusal::NoVerdict));
    assert_eq!(refusal(0), None);
    stage.end(Fault::Lag, follower);

    stage.wait_until("it has caught up", || refusal(client.zxid).is_none());
}

pub fn a_request_is_stopped_once_its_session_has_moved(stage: &dyn Stage) {
    let [leader, a, b] = stage.roles();
    let node = Session::open(stage, leader).fresh_node();
    let write = || set(&node, "late", ANY_VERSION);
    for request in [write(), multi([write()])] {
        let mut on_a = Session::open(stage, a);
        stage.begin(Fault::Queueing, leader);
        on_a.send(request);
        on_a.await_queued();
        let mut on_b = on_a.resume(stage, b, 0).unwrap();
        stage.end(Fault::Queueing, leader);

        assert_eq!(on_a.receive(), HungUp);
        assert_eq!(on_b.ask(sync()), Answer::Done);
        assert_eq!(on_b.ask(get(&node)), Data("".into()));
    }

    // A follower goes on answering the reads of a session that has left it. The leader does not.
    let mut on_leader = Session::open(stage, leader);
    let mut on_a = on_leader.resume(stage, a, 0).unwrap();
    let _on_b = on_a.resume(stage, b, 0).unwrap();
    assert_eq!(on_a.ask(sync()), Answer::Done);
    assert_eq!(on_a.ask(get(&node)), Data("".into()));
    assert_eq!(on_leader.ask(get(&node)), HungUp);
}

pub fn a_request_is_executed_if_its_session_has_moved_and_come_back(stage: &dyn Stage) {
    let [leader, a, b] = stage.roles();
    let mut on_a = Session::open(stage, a);
    let node = on_a.fresh_node();

    stage.begin(Fault::Queueing, leader);
    on_a.send(set(&node, "late", ANY_VERSION));
    on_a.await_queued();
    let on_b = on_a.resume(stage, b, 0).unwrap();
    drop(on_a);
    let mut back = on_b.resume(stage, a, 0).unwrap();
    stage.end(Fault::Queueing, leader);

    // The read waits for the write, though that came on another connection.
    assert_eq!(back.ask(get(&node)), Data("late".into()));
    assert_eq!(back.passed_over(), []);
}

pub fn writes_through_a_follower_do_not_restart_the_timer(stage: &dyn Stage) {
    let [leader, follower, _] = stage.roles();
    let mut other = Session::open(stage, leader);
    let node = other.fresh_node();
    let mut client = Session::open_for(stage, follower, SHORT);
    let ephemeral = client.create(&format!("{node}/ephemeral"), Kind::Ephemeral);

    // Reads are enough, as long as the leader pings.
    let start = stage.now();
    stage.wait_until("it has outlived its timeout", || {
        assert!(client.stat(&ephemeral).is_some());
        stage.now() - start > SHORT * 5 / 4
    });

    stage.begin(Fault::NoPings, leader);
    stage.wait_until("a write fails", || {
        !matches!(client.ask(set(&node, "", ANY_VERSION)), Answer::Stat(_))
    });
    stage.end(Fault::NoPings, leader);
    // A close that is still on its way would cut off the next handshake.
    assert_eq!(client.receive(), HungUp);
    let refusal = client.resume(stage, follower, 0).err();
    assert_eq!(refusal, Some(Refusal::Expired));
    stage.wait_until("its node goes", || other.stat(&ephemeral).is_none());
}

pub fn an_expired_session_resumes_and_writes_until_its_turn(stage: &dyn Stage) {
    let [leader, a, b] = stage.roles();
    let mut other = Session::open(stage, leader);
    let node = other.fresh_node();
    let start = stage.now();
    let silent = Session::open_for(stage, a, SHORT);

    stage.begin(Fault::SlowClosing, leader);
    assert!(stage.now() - start >= SHORT);
    let mut resumed = silent.resume(stage, b, 0).unwrap();
    let ephemeral = resumed.create(&format!("{node}/ephemeral"), Kind::Ephemeral);
    stage.end(Fault::SlowClosing, leader);

    // It has just been granted a long timeout.
    assert_eq!(resumed.receive(), HungUp);
    stage.wait_until("its node goes", || other.stat(&ephemeral).is_none());
}

pub fn a_session_is_refused_as_expired_before_its_nodes_go(stage: &dyn Stage) {
    let [leader, a, b] = stage.roles();
    let node = Session::open(stage, leader).fresh_node();
    let mut client = Session::open_for(stage, a, SHORT);
    let ephemeral = client.create(&format!("{node}/ephemeral"), Kind::Ephemeral);
    let mut other = Session::open(stage, b);

    stage.begin(Fault::Queueing, leader);
    client.send(set(&node, "", ANY_VERSION));
    client.send(multi([check(&node, ANY_VERSION), check(&node, 0)]));
    client.await_queued();
    stage.begin(Fault::SlowClosing, leader);
    // This keeps a real close from cutting off the replies below.
    stage.begin(Fault::Overload, leader);
    stage.end(Fault::SlowClosing, leader);
    stage.wait_until("it is refused", || {
        client.resume(stage, b, 0).err() == Some(Refusal::Expired)
    });
    assert!(other.stat(&ephemeral).is_some());
    stage.end(Fault::Queueing, leader);

    assert_eq!(client.receive(), Error(SESSION_EXPIRED));
    assert_eq!(client.receive(), errors(&[SESSION_EXPIRED, NOT_TRIED]));
    stage.end(Fault::Overload, leader);
    assert_eq!(client.receive(), HungUp);
    stage.wait_until("its node goes", || other.stat(&ephemeral).is_none());
}
