//! Deadlocks among real processes.

use std::thread;

use zklock::ErrorKind;

use crate::cast::*;
use crate::common::{Child, Parent, parent, server, unique_path};
use crate::stage::{LONG, builder, mutex};
use crate::support::await_nodes;

/// Holds one lock and then waits for another. It lives on afterwards, so its nodes cannot go with
/// its session.
fn take_part(parent: &Parent) {
    let [address, held, wanted] = &parent.args[..] else {
        panic!("{:?}", parent.args);
    };
    let builder = builder(address, LONG).identity(&format!("process-{}", parent.role));
    let client = builder.connect().unwrap();
    let work = || {
        let first = mutex(&client, held);
        let _guard = first.lock().unwrap();
        parent.say("held");
        parent.hear();
        match mutex(&client, wanted).lock() {
            Ok(_) => parent.say("entered"),
            Err(error) if error.kind() == ErrorKind::Deadlock => parent.say(error),
            Err(error) => panic!("{error:?}"),
        }
    };
    thread::scope(|scope| {
        let builder = thread::Builder::new().name(format!("worker-{}", parent.role));
        builder.spawn_scoped(scope, work).unwrap();
    });
    parent.hear();
}

fn ring_of(size: usize) {
    if let Some(parent) = parent() {
        return take_part(&parent);
    }
    let paths = Vec::from_iter((0..size).map(|_| unique_path("ring")));
    let spawn = |n: usize| {
        let args = [server().address(), &paths[n], &paths[(n + 1) % size]];
        Child::spawn(&n.to_string(), &args)
    };
    let children = Vec::from_iter((0..size).map(spawn));
    children.iter().for_each(|child| child.expect("held"));
    children.iter().for_each(|child| child.say("go"));

    let mut errors = Vec::from_iter(children.iter().map(Child::hear));
    errors.retain(|it| it != "entered");
    assert_eq!(errors.len(), 1, "{errors:?}");
    for (n, path) in paths.iter().enumerate() {
        let (process, thread) = (format!("process-{n}"), format!("worker-{n}"));
        assert_names(&errors[0], &[path, &process, &thread]);
        await_nodes(path, 0);
    }
}

#[test]
fn a_cycle_of_two_has_one_victim_whose_error_names_it_all() {
    ring_of(2);
}

#[test]
fn a_cycle_of_ten_has_one_victim_whose_error_names_it_all() {
    ring_of(10);
}
