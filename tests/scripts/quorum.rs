//! Servers that are out of touch with the others.

use std::time::Duration;

use crate::session::{Refusal, Session};
use crate::stage::{Fault, SYNC_LIMIT, Stage, TICK};
use crate::wire::Answer::{self, Data};
use crate::wire::*;

pub fn a_deposed_leader_answers_and_a_new_one_restarts_every_timer(stage: &dyn Stage) {
    const TIMEOUT: Duration = Duration::from_secs(3);
    let [old, follower, other] = stage.roles();
    let mut stale = Session::open(stage, old);
    let node = stale.fresh_node();
    let mut silent = Session::open_for(stage, follower, TIMEOUT);
    let start = stage.now();
    let ephemeral = silent.create(&format!("{node}/ephemeral"), Kind::Ephemeral);
    Session::open(stage, other);

    stage.begin(Fault::NoPings, old);
    stage.begin(Fault::Isolation, old);
    let new = stage.leader();
    let mut fresh = Session::await_open(stage, new);
    fresh.set(&node, "new");
    assert!(fresh.zxid >> 32 > stale.zxid >> 32);

    assert_eq!(stale.ask(sync()), Answer::Done);
    assert_eq!(stale.ask(get(&node)), Data("".into()));
    let refusal = |seen| fresh.resume(stage, old, seen).err();
    assert_eq!(refusal(fresh.zxid), Some(Refusal::NoVerdict));
    // This verdict is wrong.
    assert_eq!(refusal(0), Some(Refusal::Expired));
    fresh.set(&node, "alive");

    stale.send(set(&node, "lost", ANY_VERSION));
    stale.await_queued();
    stage.end(Fault::NoPings, old);
    assert_eq!(stale.receive(), Answer::HungUp);
    stage.end(Fault::Isolation, old);

    // The followers have waited out the limit, and then the session has had all its time again.
    stage.wait_until("it expires", || fresh.stat(&ephemeral).is_none());
    assert!(stage.now() - start >= TICK * SYNC_LIMIT + TIMEOUT);
    let mut rejoined = Session::await_open(stage, old);
    assert_eq!(rejoined.ask(get(&node)), Data("alive".into()));
}

pub fn a_follower_without_a_leader_answers_for_the_sync_limit(stage: &dyn Stage) {
    let [leader, follower, _] = stage.roles();
    let mut writer = Session::open(stage, leader);
    let mut client = Session::open(stage, follower);
    let start = stage.now();
    let node = client.fresh_node();

    stage.begin(Fault::Isolation, follower);
    writer.set(&node, "new");
    let mut answer = client.ask(get(&node));
    assert_eq!(answer, Data("".into()));
    stage.wait_until("it stops answering", || {
        answer = client.ask(get(&node));
        answer != Data("".into())
    });
    assert_eq!(answer, Answer::HungUp);
    assert!(stage.now() - start >= TICK * SYNC_LIMIT);
    let refusal = client.resume(stage, follower, 0).err();
    assert_eq!(refusal, Some(Refusal::NoVerdict));
    stage.end(Fault::Isolation, follower);
}

pub fn a_frozen_follower_goes_on_where_it_was(stage: &dyn Stage) {
    let [leader, follower, _] = stage.roles();
    let mut writer = Session::open(stage, leader);
    let mut client = Session::open(stage, follower);
    let node = client.fresh_node();
    client.ask(watching(get(&node)));

    stage.begin(Fault::Freeze, follower);
    client.send(set(&node, "second", 1));
    assert_eq!(writer.set(&node, "first").version, 1);
    stage.end(Fault::Freeze, follower);

    assert_eq!(client.receive(), Answer::Event(Change::Data, node));
    let answer = client.receive();
    let is_second = matches!(answer, Answer::Stat(stat) if stat.version == 2);
    assert!(is_second, "{answer:?}");
}
