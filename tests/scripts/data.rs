//! Nodes, transactions and watches, with no fault.

use crate::session::{Refusal, Session};
use crate::stage::Stage;
use crate::wire::Answer::{self, Error, Event, Results};
use crate::wire::Kind::{Container, Ephemeral, EphemeralSequential, Persistent, Sequential};
use crate::wire::*;

/// A session on a follower, and a node of its own.
fn begin(stage: &dyn Stage) -> (Session, String) {
    let mut client = Session::open(stage, stage.roles()[1]);
    let node = client.fresh_node();
    (client, node)
}

pub fn sequence_numbers_count_every_child_ever_created(stage: &dyn Stage) {
    let (mut client, parent) = begin(stage);
    let (prefix, plain) = (format!("{parent}/n-"), format!("{parent}/plain"));
    let first = client.create(&prefix, Sequential);
    assert_eq!(first, format!("{prefix}0000000000"));

    // A plain child uses up a number. A delete does not, nor does a create that fails or is undone.
    client.create(&plain, Persistent);
    assert_eq!(client.ask(delete(&first, 0)), Answer::Deleted);
    assert_eq!(client.ask(create(&plain, Persistent)), Error(NODE_EXISTS));
    let undone = multi([create(&prefix, Sequential), check(&parent, 7)]);
    assert_eq!(client.ask(undone), errors(&[0, BAD_VERSION]));

    let answer = client.ask(create(&prefix, EphemeralSequential));
    let Answer::CreatedWithStat(third, stat) = answer else {
        panic!("{answer:?}");
    };
    assert_eq!(third, format!("{prefix}0000000002"));
    assert_eq!((stat.czxid, stat.owner), (client.zxid, client.key.id));
    let above = client.stat(&parent).unwrap();
    assert_eq!((above.cversion, above.children), (4, 2));
    assert_eq!((above.version, above.pzxid), (0, stat.czxid));
    let names = vec!["n-0000000002".into(), "plain".into()];
    assert_eq!(client.ask(children(&parent)), Answer::Names(names));
    assert_eq!(client.ask(ephemerals(&parent)), Answer::Names(vec![third]));
}

pub fn versions_count_changes_and_guard_writes(stage: &dyn Stage) {
    let (mut client, parent) = begin(stage);
    let node = format!("{parent}/node");
    client.create(&node, Ephemeral);
    let born = client.stat(&node).unwrap();
    assert_eq!((born.version, born.mzxid), (0, born.czxid));

    client.set(&node, "same");
    let stat = client.set(&node, "same");
    assert_eq!((stat.version, stat.length), (2, 4));
    assert_eq!((stat.czxid, stat.mzxid), (born.czxid, client.zxid));

    // A write that fails is logged too.
    assert_eq!(client.ask(set(&node, "other", 1)), Error(BAD_VERSION));
    assert!(client.zxid > stat.mzxid);
    assert_eq!(client.ask(delete(&node, 1)), Error(BAD_VERSION));
    assert_eq!(client.ask(delete(&parent, 9)), Error(BAD_VERSION));
    assert_eq!(client.ask(delete(&parent, 0)), Error(NOT_EMPTY));
    let below = format!("{node}/below");
    let answer = client.ask(create(&below, Persistent));
    assert_eq!(answer, Error(EPHEMERAL_PARENT));
    assert_eq!(client.ask(get(&node)), Answer::Data("same".into()));

    assert_eq!(client.ask(delete(&node, 2)), Answer::Deleted);
    assert_eq!(client.ask(set(&node, "", ANY_VERSION)), Error(NO_NODE));
    assert_eq!(client.ask(create(&below, Persistent)), Error(NO_NODE));
    client.create(&node, Persistent);
    assert_eq!(client.stat(&node).unwrap().version, 0);
}

pub fn a_multi_has_a_result_for_each_operation(stage: &dyn Stage) {
    let (mut client, parent) = begin(stage);
    let [container, plain, prefix] = ["c", "c/plain", "c/n-"].map(|it| format!("{parent}/{it}"));
    let answer = client.ask(multi([
        create(&container, Container),
        create(&plain, Persistent),
        set(&plain, "one", 0),
        check(&plain, 1),
        delete(&plain, 1),
        create(&prefix, EphemeralSequential),
    ]));
    let Results(mut results) = answer else {
        panic!("{answer:?}");
    };

    // Servers before 3.9 leave out the `Stat` that this create has asked for.
    let Some(Answer::Created(last) | Answer::CreatedWithStat(last, _)) = results.pop() else {
        panic!("{results:?}");
    };
    assert_eq!(last, format!("{prefix}0000000001"));
    let born = Stat {
        czxid: client.zxid,
        mzxid: client.zxid,
        pzxid: client.zxid,
        version: 0,
        cversion: 0,
        owner: 0,
        length: 0,
        children: 0,
    };
    let (version, length) = (1, 3);
    let expected = [
        Answer::CreatedWithStat(container, born),
        Answer::Created(plain),
        Answer::Stat(Stat {
            version,
            length,
            ..born
        }),
        Answer::Checked,
        Answer::Deleted,
    ];
    assert_eq!(results, expected);
    assert_eq!(client.stat(&last).unwrap().czxid, born.czxid);
}

pub(crate) fn errors(codes: &[i32]) -> Answer {
    Results(codes.iter().copied().map(Error).collect())
}

pub fn a_failed_multi_names_the_operation_at_fault_and_changes_nothing(stage: &dyn Stage) {
    let (mut client, parent) = begin(stage);
    let [new, missing] = ["new", "missing"].map(|it| format!("{parent}/{it}"));
    let before = client.ask(watching(exists(&parent)));
    let failures = [
        (check(&missing, ANY_VERSION), NO_NODE),
        (check(&new, 1), BAD_VERSION),
        (set(&new, "", 1), BAD_VERSION),
        (create(&new, Container), NODE_EXISTS),
        (create(&format!("{missing}/below"), Container), NO_NODE),
        (delete(&parent, ANY_VERSION), NOT_EMPTY),
        (create("/forbidden/node", Container), NO_AUTH),
    ];
    for (failure, code) in failures {
        let answer = client.ask(multi([
            set(&parent, "changed", 0),
            create(&new, Container),
            failure,
            create("/forbidden/node", Persistent),
        ]));
        assert_eq!(answer, errors(&[0, 0, code, NOT_TRIED]));
    }
    assert_eq!(client.ask(exists(&parent)), before);
    assert_eq!(client.passed_over(), []);
}

pub fn a_container_from_a_multi_is_reaped_only_once_it_has_had_a_child(stage: &dyn Stage) {
    let (mut client, parent) = begin(stage);
    let [unused, full, spent] = ["unused", "full", "spent"].map(|it| format!("{parent}/{it}"));
    client.ask(multi(
        [&unused, &full, &spent].map(|it| create(it, Container)),
    ));
    client.create(&format!("{full}/child"), Ephemeral);
    let child = client.create(&format!("{spent}/child"), Ephemeral);
    client.ask(watching(exists(&spent)));

    assert_eq!(client.ask(delete(&child, 0)), Answer::Deleted);
    assert_eq!(client.receive(), Event(Change::Deleted, spent));
    // A second round, since the first may not have come to the others yet.
    let again = client.create(&format!("{parent}/again"), Container);
    let child = client.create(&format!("{again}/child"), Ephemeral);
    client.ask(delete(&child, 0));
    stage.wait_until("it is reaped", || client.stat(&again).is_none());
    let names = vec!["full".into(), "unused".into()];
    assert_eq!(client.ask(children(&parent)), Answer::Names(names));
}

pub fn a_watch_fires_once_and_before_the_reply_that_shows_the_change(stage: &dyn Stage) {
    let (mut client, parent) = begin(stage);
    let mut other = Session::open(stage, stage.leader());
    let node = format!("{parent}/node");

    // On a missing node, only `exists` sets a watch.
    assert_eq!(client.ask(watching(get(&node))), Error(NO_NODE));
    assert_eq!(client.ask(remove_data_watch(&node)), Error(NO_WATCHER));
    assert_eq!(client.ask(watching(exists(&node))), Error(NO_NODE));
    client.ask(watching(children(&parent)));
    other.create(&node, Persistent);
    stage.wait_until("the node shows", || client.stat(&node).is_some());
    let created = Event(Change::Created, node.clone());
    let listed = Event(Change::Children, parent);
    assert_eq!(client.passed_over(), [created, listed]);

    // Set twice, it is one watch. It also comes before the reply to the client's own write.
    client.ask(watching(get(&node)));
    client.ask(watching(exists(&node)));
    client.set(&node, "one");
    assert_eq!(client.passed_over(), [Event(Change::Data, node.clone())]);
    client.set(&node, "two");
    client.ask(watching(get(&node)));
    assert_eq!(client.ask(remove_data_watch(&node)), Answer::Done);
    client.set(&node, "three");
    assert_eq!(client.passed_over(), []);

    // A delete fires both kinds with one event.
    client.ask(watching(get(&node)));
    client.ask(watching(children(&node)));
    other.ask(delete(&node, ANY_VERSION));
    stage.wait_until("the node is gone", || client.stat(&node).is_none());
    assert_eq!(client.passed_over(), [Event(Change::Deleted, node)]);
}

pub fn watches_go_with_their_connection_and_nodes_with_their_session(stage: &dyn Stage) {
    let [leader, follower, _] = stage.roles();
    let (mut first, parent) = begin(stage);
    let node = first.create(&format!("{parent}/node"), Ephemeral);
    first.ask(watching(get(&node)));

    let mut second = first.resume(stage, follower, first.zxid).unwrap();
    assert_eq!(first.receive(), Answer::HungUp);
    assert_eq!(second.set(&node, "changed").owner, first.key.id);
    assert_eq!(second.passed_over(), []);

    let mut other = Session::open(stage, leader);
    other.ask(watching(get(&node)));
    assert_eq!(second.ask(close()), Answer::Done);
    assert_eq!(second.receive(), Answer::HungUp);
    assert_eq!(other.receive(), Event(Change::Deleted, node));
    let refusal = second.resume(stage, follower, 0).err();
    assert_eq!(refusal, Some(Refusal::Expired));
}
