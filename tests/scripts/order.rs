//! Which reply answers which request, and when.

use crate::session::Session;
use crate::stage::{Fault, Stage, THROTTLE_AFTER, TICK};
use crate::wire::Answer::{self, Created, Data, Error};
use crate::wire::Kind::{Container, Persistent};
use crate::wire::*;

pub fn a_follower_answers_reads_from_what_it_has_applied(stage: &dyn Stage) {
    let [leader, follower, _] = stage.roles();
    let mut writer = Session::open(stage, leader);
    let node = writer.fresh_node();
    let spare = Session::open(stage, leader);
    let mut reader = Session::open(stage, follower);

    stage.begin(Fault::Lag, follower);
    writer.set(&node, "new");
    // The leader's verdict travels behind the commit, so the follower has that by now.
    spare.resume(stage, follower, 0).unwrap();
    reader.send(get(&node));
    reader.send(sync());
    reader.send(get(&node));
    reader.await_queued();
    stage.end(Fault::Lag, follower);

    assert_eq!(reader.receive(), Data("".into()));
    assert_eq!(reader.receive(), Answer::Done);
    assert_eq!(reader.receive(), Data("new".into()));
}

pub fn a_request_that_comes_as_the_server_falls_asleep_is_answered(stage: &dyn Stage) {
    let follower = stage.roles()[1];
    let mut client = Session::open(stage, follower);
    let node = client.fresh_node();

    stage.begin(Fault::FallingAsleep, follower);
    client.send(get(&node));
    client.await_queued();
    stage.end(Fault::FallingAsleep, follower);

    assert_eq!(client.receive(), Data("".into()));
}

pub fn a_commit_is_paired_with_a_request_by_session_and_xid_alone(stage: &dyn Stage) {
    let [leader, follower, _] = stage.roles();
    let mut first = Session::open(stage, leader);
    let parent = first.fresh_node();
    let [early, late] = ["early", "late"].map(|it| format!("{parent}/{it}"));
    Session::open(stage, follower);

    stage.begin(Fault::Lag, follower);
    let xid = first.next_xid;
    first.create(&early, Persistent);
    let mut second = first.resume(stage, follower, 0).unwrap();
    second.next_xid = xid;
    second.send(create(&late, Persistent));
    second.await_queued();
    stage.end(Fault::Lag, follower);

    assert_eq!(second.receive(), Created(early));
    // The request is executed too, and nobody is told.
    stage.wait_until("both exist", || second.stat(&late).is_some());
    assert_eq!(second.passed_over(), []);
}

pub fn a_refusal_overtakes_earlier_replies(stage: &dyn Stage) {
    let [leader, follower, _] = stage.roles();
    let mut hasty = Session::open(stage, follower);
    let mut client = Session::open(stage, follower);
    let parent = client.fresh_node();
    let [one, two] = ["one", "two"].map(|it| format!("{parent}/{it}"));

    stage.begin(Fault::Queueing, leader);
    client.send(create(&one, Persistent));
    // The eager check passes over a container, so that is refused in its turn.
    client.send(create("/forbidden/node", Container));
    let answer = client.ask(create("/forbidden/node", Persistent));
    assert_eq!((answer, client.passed_over()), (Error(NO_AUTH), vec![]));

    hasty.send(create(&two, Persistent));
    hasty.send(unknown_operation());
    assert_eq!(hasty.receive(), Error(UNIMPLEMENTED));
    assert_eq!(hasty.receive(), Answer::HungUp);
    stage.end(Fault::Queueing, leader);

    assert_eq!(client.receive(), Created(one));
    assert_eq!(client.receive(), Error(NO_AUTH));
    stage.wait_until("the other create lands", || client.stat(&two).is_some());
}

pub fn a_request_is_throttled_and_the_next_is_executed(stage: &dyn Stage) {
    let follower = stage.roles()[1];
    let mut client = Session::open(stage, follower);
    let parent = client.fresh_node();

    stage.begin(Fault::Overload, follower);
    client.send(create(&format!("{parent}/throttled"), Persistent));
    client.send(get(&parent));
    client.await_read();
    stage.sleep(THROTTLE_AFTER + TICK);
    stage.end(Fault::Overload, follower);

    client.create(&format!("{parent}/next"), Persistent);
    assert_eq!(client.passed_over(), [Error(THROTTLED), Error(THROTTLED)]);
    let names = vec!["next".into()];
    assert_eq!(client.ask(children(&parent)), Answer::Names(names));
}

pub fn a_request_behind_a_handshake_waits_for_the_verdict(stage: &dyn Stage) {
    let follower = stage.roles()[1];
    let mut first = Session::open(stage, follower);
    let node = first.fresh_node();

    let mut second = first.begin_to_resume(stage, follower, first.zxid);
    second.send(get(&node));
    assert_eq!(second.verdict().unwrap().receive(), Data("".into()));
}
