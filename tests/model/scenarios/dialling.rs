//! Which address a client tries, and when, as servers fail and names change their meaning.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use super::*;
use crate::State;
use crate::zk::model::Condition;

fn addresses() -> [SocketAddr; 3] {
    [1, 2, 3].map(|host| ([192, 0, 2, host], 2181).into())
}

/// A client of three servers, which it knows by their addresses or by one name.
fn connect_to_three() -> (Client, Route) {
    let route = Route::new();
    route.resolve_to(&addresses());
    let servers = ["192.0.2.1,192.0.2.2,192.0.2.3", "zk.test"][sim::pick(2)];
    (connect_to(route, servers), route)
}

#[test]
fn clients_spread_over_the_addresses() {
    explore(|_, _| {
        let mut unused = BTreeSet::from(addresses());
        // By chance, sixty clients miss an address once in ten billion runs.
        let are_all_used = (0..60).any(|_| {
            unused.remove(&connect_to_three().1.dialled()[0]);
            unused.is_empty()
        });
        assert!(are_all_used, "nobody went to {unused:?}");
    });
}

#[test]
fn silent_servers_are_left_for_another_in_time_to_keep_the_lease() {
    explore(|_, _| {
        let (client, route) = connect_to_three();
        let held = mutex(&client);
        let guard = held.lock().unwrap();
        thread::sleep(less_than(SESSION / 2));
        let first = route.dialled()[0];
        let others = Vec::from_iter(addresses().into_iter().filter(|&it| it != first));
        route.set(first, Condition::Silent);
        route.set(others[0], Condition::Silent);
        thread::sleep(SESSION);
        assert_eq!(route.dialled().last(), Some(&others[1]));
        assert_eq!(kind(guard.unlock()), Ok(()));
    });
}

#[test]
fn the_address_that_failed_is_tried_last_and_a_pause_follows_the_round() {
    explore(|_, _| {
        let (client, route) = connect_to_three();
        thread::sleep(SECOND * 2);
        route.refuse();
        thread::sleep(SECOND / 10);
        let dialled = route.dialled();
        assert_eq!((dialled.len(), dialled[3]), (4, dialled[0]));
        assert_eq!(BTreeSet::from_iter(dialled), addresses().into());
        route.mend();
        thread::sleep(SECOND / 4);
        assert_eq!(client.state(), State::Connected);
    });
}

#[test]
fn an_unconfirmed_address_gets_no_new_session_and_cannot_end_the_old_one() {
    explore(|_, _| {
        let (route, [old, new, _]) = (Route::new(), addresses());
        route.resolve_to(&[old]);
        let held = mutex(&connect_to(route, "zk.test"));
        let guard = held.lock().unwrap();
        thread::sleep(SECOND + less_than(SECOND));
        route.resolve_to(&[]);
        route.set(old, Condition::Stranger);
        route.flap();
        thread::sleep(SESSION / 4);
        assert!(route.dialled().len() > 1, "it never met the stranger");
        route.resolve_to(&[new]);
        thread::sleep(SECOND);
        assert_eq!(route.dialled().last(), Some(&new));
        assert_eq!(kind(guard.unlock()), Ok(()));
        assert_eq!(route.new_sessions(), [old]);
    });
}

#[test]
fn after_an_expiry_a_new_session_waits_until_the_name_resolves_again() {
    explore(|_, _| {
        let (route, [address, ..]) = (Route::new(), addresses());
        route.resolve_to(&[address]);
        let client = connect_to(route, "zk.test");
        route.resolve_to(&[]);
        route.expire();
        thread::sleep(SESSION / 2);
        assert_eq!(client.state(), State::Reconnecting);
        assert_eq!(route.new_sessions().len(), 1);
        route.resolve_to(&[address]);
        thread::sleep(SECOND * 3 / 2);
        assert_eq!(client.state(), State::Connected);
        assert_eq!(route.new_sessions().len(), 2);
    });
}

#[test]
fn a_slow_look_up_ends_the_try_of_a_silent_address_that_the_name_has_left() {
    explore(|_, _| {
        let (route, [old, new, _]) = (Route::new(), addresses());
        route.resolve_to(&[old]);
        let held = mutex(&connect_to(route, "zk.test"));
        let guard = held.lock().unwrap();
        thread::sleep(SECOND + less_than(SESSION / 2));
        route.resolve_to(&[new]);
        route.delay_lookups(SECOND / 10 + less_than(SECOND / 2));
        route.set(old, Condition::Silent);
        thread::sleep(SESSION);
        assert_eq!(route.dialled(), [old, old, new]);
        assert_eq!(kind(guard.unlock()), Ok(()));
    });
}

#[test]
fn a_connect_that_the_kernel_forbids_is_an_outage_and_no_refusal_of_credentials() {
    explore(|_, _| {
        let (route, [address, ..]) = (Route::new(), addresses());
        route.set(address, Condition::Firewalled);
        let client = route.builder("192.0.2.1").connect_lazy().unwrap();
        let visitor = visit(&mutex(&client), patient());
        thread::sleep(SECOND);
        route.set(address, Condition::Working);
        assert_eq!(visitor.join().unwrap(), Ok(()));
    });
}

#[test]
fn a_holder_that_gets_no_further_than_the_handshake_lets_its_session_expire() {
    explore(|a, b| {
        let (route, held, [address, ..]) = (Route::of(a), mutex(a), addresses());
        let guard = held.lock().unwrap();
        route.set(address, Condition::HangingUp);
        let rival = visit(&mutex(b), Wait::timeout(SESSION * 3));
        assert_eq!(rival.join().unwrap(), Ok(()));
        assert_eq!(kind(guard.unlock()), Err(ErrorKind::Lost));

        // With nothing left to strand, it goes on dialling without a break.
        thread::sleep(SESSION * 2 + less_than(SESSION * 4));
        route.set(address, Condition::Working);
        thread::sleep(SECOND * 3 / 2);
        assert_eq!(a.state(), State::Connected);
    });
}

#[test]
fn try_lock_in_a_plain_outage_does_not_blame_the_size_of_its_request() {
    explore(|_, _| {
        let builder = Route::new().builder("192.0.2.1,192.0.2.2,192.0.2.3");
        let client = builder.connect().unwrap();
        Route::of(&client).silence();
        let error = mutex(&client).try_lock().map(drop).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        assert!(!error.to_string().contains("maxbuffer"), "{error}");
        Route::of(&client).mend();
        thread::sleep(SESSION);
    });
}

/// From just too slow to be waited for, to slower than a try of a silent address.
fn slow_look_up() -> Duration {
    SECOND / 10 + less_than([SECOND, SESSION][sim::pick(2)])
}

#[test]
fn slow_look_ups_of_silent_servers_end_in_unavailable() {
    explore(|_, _| {
        let route = Route::new();
        route.resolve_to(&addresses()[..1 + sim::pick(3)]);
        let client = connect_to(route, "zk.test");
        route.delay_lookups(slow_look_up());
        route.silence();
        let visitor = visit(&mutex(&client), patient());
        thread::sleep(SESSION * 12);
        route.mend();
        assert_eq!(visitor.join().unwrap(), Err(ErrorKind::Unavailable));
        thread::sleep(SESSION * 3);
    });
}

#[test]
fn an_expiry_is_believed_beside_silent_servers_though_look_ups_are_slow() {
    explore(|_, _| {
        let (route, [one, other, _]) = (Route::new(), addresses());
        route.resolve_to(&addresses());
        let client = connect_to(route, "zk.test");
        route.delay_lookups(slow_look_up());
        route.set_latency(less_than(SECOND / 10));
        route.set(one, Condition::Silent);
        route.set(other, Condition::Silent);
        route.expire();
        thread::sleep(SESSION * 6);
        assert_eq!(client.state(), State::Connected);
        assert_eq!(route.new_sessions().len(), 2);
    });
}

#[test]
fn handshakes_of_long_ago_are_no_reason_to_stay_away() {
    explore(|a, _| {
        let (route, [address, ..]) = (Route::of(a), addresses());
        route.set(address, Condition::HangingUp);
        thread::sleep(SESSION * 2);
        route.set(address, Condition::Refusing);
        thread::sleep(SESSION * 3);
        let visitor = visit(&mutex(a), Wait::timeout(SECOND * 5));
        thread::sleep(SECOND * 2);
        route.set(address, Condition::Working);
        assert_eq!(visitor.join().unwrap(), Ok(()));
    });
}

#[test]
fn a_refusal_that_comes_just_after_its_look_up_is_checked_at_once() {
    explore(|_, _| {
        let (route, [address, one, other]) = (Route::new(), addresses());
        route.resolve_to(&[address]);
        let client = connect_to(route, "zk.test");
        thread::sleep(SECOND * 2);
        route.resolve_to(&addresses());
        route.set(one, Condition::Silent);
        route.set(other, Condition::Silent);
        route.delay_lookups(LEG * 8);
        route.set_latency(LEG * 5);
        route.expire();
        thread::sleep(SECOND);
        assert_eq!(client.state(), State::Connected);
        assert_eq!(route.new_sessions().len(), 2);
    });
}

#[test]
fn a_name_that_keeps_giving_new_silent_addresses_ends_in_unavailable() {
    explore(|_, _| {
        let pair = |n: u8| [2 * n, 2 * n + 1].map(|host| ([192, 0, 2, host], 2181).into());
        let route = Route::new();
        route.resolve_to(&pair(0));
        let client = connect_to(route, "zk.test");
        route.silence();
        let visitor = visit(&mutex(&client), patient());
        for n in 1..120 {
            route.resolve_to(&pair(n));
            thread::sleep(SECOND);
        }
        route.mend();
        assert_eq!(visitor.join().unwrap(), Err(ErrorKind::Unavailable));
        thread::sleep(SESSION * 3);
    });
}
