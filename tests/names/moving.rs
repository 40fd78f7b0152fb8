//! A name gets a new address, or cannot be looked up.

use std::sync::LazyLock;
use std::time::Duration;

use kit::support::in_parallel;
use zklock::testing::Server;
use zklock::{Client, ErrorKind, State};

use crate::common::{Observer, eventually, unique_path};
use crate::service::Service;
use crate::stage::*;
use crate::{QUICK, TIMEOUT};

const OLD: usize = 0;
const NEW: usize = 1;
const SLOW: Duration = Duration::from_millis(400);
const HANGS: Duration = Duration::from_secs(3600);

/// The other ensemble that is given the old address.
#[derive(Clone, Copy, Debug)]
enum Stranger {
    /// It has had fewer transactions than the client has seen, so it hangs up on the session.
    Behind,
    /// It has had more, so it says that the session has expired.
    Ahead,
}

impl Stranger {
    fn address(self) -> &'static str {
        static BEHIND: LazyLock<Server> = LazyLock::new(|| Server::start().unwrap());
        static AHEAD: LazyLock<Server> = LazyLock::new(|| {
            let server = Server::start().unwrap();
            let observer = Observer::connect(server.address());
            // More than all the tests here make on the shared server.
            in_parallel(30, |_| (0..100).for_each(|_| observer.set_data("/", b"")));
            server
        });
        match self {
            Stranger::Behind => BEHIND.address(),
            Stranger::Ahead => AHEAD.address(),
        }
    }
}

fn client_of_the_old_address(session_timeout: Duration) -> (Service, Client) {
    let service = Service::start(2);
    service.publish(&[OLD], QUICK);
    let client = connect(&service.connect_string, session_timeout);
    (service, client)
}

#[test]
fn a_holder_follows_its_name_and_leaves_the_stranger_alone() {
    let cases = [Stranger::Behind, Stranger::Ahead].map(|s| [(s, QUICK), (s, SLOW)]);
    each(cases.concat(), |(stranger, look_up)| {
        let stranger = stranger.address();
        let (service, holder) = client_of_the_old_address(TIMEOUT);
        let lock = mutex(&holder, &unique_path("moved"));
        let guard = lock.lock().unwrap();

        service.publish(&[NEW], look_up);
        let old = &service.addresses[OLD].tap;
        old.retarget(stranger);
        old.reset();
        assert_outlasts(&guard.lease(), TIMEOUT);
        assert_eq!(old.counts().new_sessions, 1);
    });
}

#[test]
fn no_session_is_opened_on_an_address_that_no_look_up_confirms() {
    let cases = [Stranger::Behind, Stranger::Ahead].map(|s| [(s, QUICK), (s, SHORT)]);
    each(cases.concat(), |(stranger, fails_after)| {
        let (stranger, path) = (stranger.address(), unique_path("stale"));
        let (service, early) = client_of_the_old_address(SHORT);
        let (ours, theirs) = (mutex(&early, &path), mutex(&client(), &path));
        let _held = theirs.lock().unwrap();

        service.publish(&[], fails_after);
        let old = &service.addresses[OLD].tap;
        let sessions = old.counts().new_sessions;
        old.retarget(stranger);
        old.reset();
        assert!(ours.try_lock_for(2 * SHORT).is_err(), "two holders");
        assert_eq!(old.counts().new_sessions, sessions);

        service.publish(&[NEW], QUICK);
        eventually("it is back", || early.state() == State::Connected);
        assert_eq!(error_of(ours.try_lock()).kind(), ErrorKind::WouldBlock);
    });
}

#[test]
fn a_holder_survives_when_its_name_moves_and_the_old_address_goes_silent() {
    let (service, holder) = client_of_the_old_address(TIMEOUT);
    let lock = mutex(&holder, &unique_path("moved"));
    let guard = lock.lock().unwrap();
    assert_outlasts(&guard.lease(), TIMEOUT / 2);
    service.publish(&[NEW], QUICK);
    service.addresses[OLD].proxy.silence();
    assert_outlasts(&guard.lease(), TIMEOUT);
    assert_eq!(service.visits(), [1, 1]);
}

#[test]
fn a_holder_resumes_on_its_last_address_while_look_ups_fail_or_hang() {
    each([QUICK, HANGS], |fails_after| {
        let (service, holder) = client_of_the_old_address(TIMEOUT);
        let lock = mutex(&holder, &unique_path("no-dns"));
        let guard = lock.lock().unwrap();
        service.publish(&[], fails_after);
        service.addresses[OLD].tap.reset();
        assert_outlasts(&guard.lease(), TIMEOUT);
        guard.unlock().unwrap();
        Task::spawn(move || holder.close()).join_within(PROMPT);
    });
}

#[test]
fn a_look_up_that_hangs_holds_up_neither_connect_nor_another_name() {
    let [hanging, working] = [HANGS, QUICK].map(|takes| {
        let service = Service::start(1);
        service.publish(&[0], takes);
        service
    });
    let alone = builder(&hanging.connect_string, LONG).connection_timeout(GLANCE);
    let error = error_of(Task::spawn(move || alone.connect()).join_within(PROMPT));
    assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}");

    let both = format!("{},{}", hanging.connect_string, working.connect_string);
    each(0..8, move |_| {
        let builder = builder(&both, LONG).connection_timeout(PROMPT);
        builder.connect().unwrap().close();
    });
}
