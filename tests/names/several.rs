//! One name stands for several servers.

use crate::common::{eventually, unique_path};
use crate::service::Service;
use crate::stage::*;
use crate::{QUICK, TIMEOUT};

fn three_addresses() -> Service {
    let service = Service::start(3);
    service.publish(&[0, 1, 2], QUICK);
    service
}

#[test]
fn clients_spread_over_the_addresses() {
    let service = three_addresses();
    // By chance alone, an address would be left out once in 200 million runs.
    (0..50).for_each(|_| drop(connect(&service.connect_string, LONG)));
    assert!(!service.visits().contains(&0), "{:?}", service.visits());
}

#[test]
fn the_address_that_failed_is_tried_last() {
    each(0..12, |_| {
        let service = three_addresses();
        let _client = connect(&service.connect_string, LONG);
        let failed = service.visited();
        service.addresses[failed].tap.reset();
        eventually("it reconnects", || {
            service.visits().iter().sum::<usize>() > 1
        });
        assert_eq!(service.visits()[failed], 1);
    });
}

#[test]
fn a_holder_survives_the_silence_of_its_address() {
    each(0..6, |_| {
        let service = three_addresses();
        let client = connect(&service.connect_string, TIMEOUT);
        let lock = mutex(&client, &unique_path("several"));
        let guard = lock.lock().unwrap();
        // Past the long first lease that the handshake gives.
        assert_outlasts(&guard.lease(), TIMEOUT / 2);
        service.addresses[service.visited()].proxy.silence();
        assert_outlasts(&guard.lease(), TIMEOUT);
    });
}

#[test]
fn a_client_connects_while_any_one_address_works() {
    each(0..3, |working| {
        let service = three_addresses();
        service.addresses[(working + 1) % 3].proxy.cut();
        service.addresses[(working + 2) % 3].proxy.silence();
        let client = connect(&service.connect_string, TIMEOUT);
        drop(mutex(&client, &unique_path("one")).try_lock().unwrap());
    });
}
