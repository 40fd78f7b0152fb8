//! A client replaces its session while the close is lost, or the servers at its addresses change.

use std::net::SocketAddr;

use sim::{Process, Stall};

use super::*;
use crate::zk::model::{Condition, address_of, op};
use crate::{State, ZkBarrier};

const RETIRED: SocketAddr = address_of(0);
const SECOND_SERVER: SocketAddr = address_of(1);

/// Changes what the ensemble says, and not who its members are.
fn list_members(version: u8, hosts: &[u8]) {
    let line = |host| format!("server.{host}=192.0.2.{host}:2888:3888;2181\n");
    let list = String::from_iter(hosts.iter().map(line)) + &format!("version={version}");
    Cluster::ensemble(|it| it.put("/zookeeper/config", &list));
    settle();
}

/// An idle client that has moved to a learned server, as the one in its connect string has retired.
fn follow_to_the_second_server() -> (Client, Route) {
    list_members(1, &[2]);
    let route = Route::new();
    let builder = route.builder("192.0.2.1").session_timeout(SESSION);
    let client = builder.follow_reconfiguration().connect().unwrap();
    thread::sleep(SECOND * 2);
    route.set(RETIRED, Condition::Refusing);
    route.flap();
    route.set_latency(LEG);
    thread::sleep(SESSION * 2);
    (client, route)
}

/// The restart gives a session a new timer. But its client can no longer prove that it lives, and so
/// closes it.
fn restart_slowly() {
    Cluster::ensemble(|it| it.stop(0));
    thread::sleep(SESSION);
    Cluster::ensemble(|it| it.start(0));
}

/// The close follows the answer to a connection's first write.
fn lose_the_close(route: Route) {
    await_a(op::MULTI, route);
    thread::sleep(LEG * 3 / 2);
    route.reset();
}

#[test]
fn a_client_reads_the_members_before_it_gives_up_its_session() {
    explore(|_, _| {
        let (client, route) = follow_to_the_second_server();
        route.cut();
        list_members(2, &[2, 3]);
        restart_slowly();
        route.mend();
        await_a(op::CLOSE_SESSION, route);
        route.set(SECOND_SERVER, Condition::Refusing);
        thread::sleep(SESSION);
        assert_eq!(client.state(), State::Connected);
        assert_eq!(route.dialled().last(), Some(&address_of(2)));
        client.close();
        thread::sleep(SECOND);
    });
}

#[test]
fn a_server_that_vanishes_during_its_vetting_does_not_vouch_for_its_address() {
    explore(|_, _| {
        let (client, route) = follow_to_the_second_server();
        route.expire();
        await_a(op::CLOSE_SESSION, route);
        route.set(SECOND_SERVER, Condition::Unanswered);
        thread::sleep(less_than(SECOND));
        route.reset();
        route.set(SECOND_SERVER, Condition::Stranger);
        thread::sleep(SESSION);
        assert_eq!(client.state(), State::Reconnecting);
    });
}

#[test]
fn the_answer_to_a_close_confirms_no_address_after_a_pause() {
    explore(|_, _| {
        let (route, process) = (Route::new(), Process::new(1000));
        route.resolve_to(&[RETIRED]);
        let connect = move || connect_to(route, "zk.test");
        let client = thread::spawn_in(process, "connect".into(), connect);
        let client = client.join().unwrap();
        route.set_latency(LEG);
        thread::sleep(SESSION * 2);
        restart_slowly();
        await_a(op::CLOSE_SESSION, route);
        process.set_trap(0, Stall::Process(SESSION));
        thread::sleep(SECOND);
        route.set(RETIRED, Condition::Stranger);
        route.resolve_to(&[SECOND_SERVER]);
        route.delay_lookups(SECOND / 4);
        thread::sleep(SESSION * 2);
        assert_eq!(route.new_sessions(), [RETIRED, SECOND_SERVER]);
        client.close();
    });
}

#[test]
fn no_lease_rests_on_a_node_of_a_session_whose_close_was_lost() {
    explore(|a, _| {
        let (route, held) = (Route::of(a), mutex(a));
        make_directory(a);
        route.set_latency(LEG);
        let holder = thread::spawn(move || {
            let guard = held.lock().unwrap();
            thread::sleep(SESSION * 2);
            kind(guard.unlock())
        });
        await_a(op::CREATE_WITH_STAT, route);
        route.reset();
        restart_slowly();
        lose_the_close(route);
        await_a(op::CREATE_WITH_STAT, route);
        route.reset();
        assert_eq!(route.count(op::CLOSE_SESSION), 0);
        assert_eq!(route.new_sessions().len(), 2);
        assert_eq!(holder.join().unwrap(), Ok(()));
    });
}

#[test]
fn a_party_that_has_given_up_is_not_counted_through_a_session_whose_close_was_lost() {
    explore(|a, b| {
        let (route, held) = (Route::of(a), mutex(a));
        let [ours, theirs] = [a, b].map(|it| ZkBarrier::new(it, "/barrier", 2).unwrap());
        let party = thread::spawn(move || kind(ours.wait_with(Wait::timeout(SESSION * 3 / 2))));
        settle();
        route.set_latency(LEG);
        // A client with nodes replaces its session only when it wants a lock.
        let visitor = thread::spawn(move || {
            thread::sleep(SECOND);
            kind(held.lock())
        });
        restart_slowly();
        lose_the_close(route);
        assert_eq!(visitor.join().unwrap(), Ok(()));
        assert_eq!(party.join().unwrap(), Err(ErrorKind::TimedOut));
        assert_eq!(route.count(op::CLOSE_SESSION), 0);
        assert_eq!(
            kind(theirs.wait_with(Wait::timeout(SECOND))),
            Err(ErrorKind::TimedOut)
        );
    });
}
