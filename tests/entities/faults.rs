//! A sparse value is written exactly once, although its version starts anew after a delete.

use zklock::testing::{Outage, Request};
use zklock::{ErrorKind, ZkMutexGuard};

use crate::common::{PATIENCE, eventually, observer, proxy, unique_path};
use crate::stage::{LONG, Treatment, client, connect, each, tap};
use crate::support::{await_nodes, fails, stored_text};
use crate::way::*;

const MULTI: i32 = 14;

fn is_write(request: &Request) -> bool {
    request.opcode() == MULTI && request.contains("_value")
}

#[test]
fn a_create_a_set_and_a_delete_each_count_once_when_a_message_is_lost() {
    let cases = Way::ALL
        .into_iter()
        .flat_map(|way| [(way, "request"), (way, "reply")]);
    each(cases, |(way, lost)| {
        let (proxy, path) = (proxy(), unique_path("entity"));
        let client = connect(proxy.address(), LONG);
        let mut old = None;
        for (new, version) in [(Some(1), Some(0)), (Some(2), Some(1)), (None, None)] {
            let trap = match lost {
                "request" => proxy.lose_request(Outage::Reset, is_write),
                _ => proxy.lose_reply(Outage::Reset, is_write),
            };
            assert_eq!(way.replace(&client, &path, new).unwrap(), old);
            assert!(trap.wait(PATIENCE));
            assert_eq!(stored_text(&path), new.map(|it| it.to_string()));
            let stat = observer().stat(&format!("{path}/_value"));
            assert_eq!(stat.map(|it| it.version), version);
            old = new;
        }
        eventually("nothing is left", || !observer().exists(&path));
    });
}

#[test]
fn a_delete_whose_reply_is_lost_is_not_repeated_on_the_next_holders_value() {
    each([Way::Unlock, Way::Update, Way::WriterUnlock], |way| {
        let (proxy, rival, path) = (proxy(), client(), unique_path("entity"));
        let ours = connect(proxy.address(), LONG);
        rival.set_value(&path, "1").unwrap();
        let trap = proxy.lose_reply(Outage::Cut, is_write);
        std::thread::scope(|scope| {
            let deleter = scope.spawn(|| way.replace(&ours, &path, None));
            assert!(trap.wait(PATIENCE));
            proxy.expire_sessions().unwrap();
            assert_eq!(Way::Unlock.replace(&rival, &path, Some(2)).unwrap(), None);
            proxy.heal();
            fails(deleter.join().unwrap(), ErrorKind::UnknownOutcome);
        });
        assert_eq!(stored_text(&path).unwrap(), "2");
    });
}

#[test]
fn a_holder_that_has_lost_its_lock_deletes_nothing() {
    let (proxy, path) = (proxy(), unique_path("entity"));
    let ours = entity(&connect(proxy.address(), LONG), &path);
    *ours.lock().unwrap() = Some(1);
    let mut guard = ours.lock().unwrap();
    proxy.expire_sessions().unwrap();
    guard.lease().ended().recv_timeout(PATIENCE).unwrap();
    *guard = None;
    fails(guard.unlock(), ErrorKind::Lost);
    assert_eq!(stored_text(&path).unwrap(), "1");
}

/// The first send of a write is withheld, and its repeat succeeds. The same guard then deletes the
/// value and makes it again, and after each number of such steps the first send arrives.
#[test]
fn a_withheld_send_does_nothing_however_late_it_arrives() {
    const LATER: [Entity; 5] = [None, Some(7), Some(8), None, Some(9)];
    let writes = [(None, Some(1)), (Some(0), Some(1)), (Some(0), None)];
    let cases = writes
        .into_iter()
        .flat_map(|it| (1..=LATER.len()).map(move |steps| (it, steps)));
    each(cases, |((before, withheld), steps)| {
        let (tap, path) = (tap(), unique_path("entity"));
        let lock = entity(&connect(&tap.address, LONG), &path);
        let mut guard = lock.lock().unwrap();
        let mut save = |new| {
            *guard = new;
            ZkMutexGuard::save(&mut guard).unwrap();
        };
        save(before);
        tap.treat_once(Treatment::Withhold, |it| {
            it.opcode() == MULTI && it.contains("_value")
        });
        save(withheld);
        LATER[..steps].iter().copied().for_each(&mut save);

        let (last, onlooker) = (LATER[steps - 1], entity(&client(), &path));
        tap.send_withheld();
        assert_eq!(onlooker.peek().unwrap(), last);
        guard.unlock().unwrap();
        await_nodes(&path, 0);
        assert_eq!(stored_text(&path), last.map(|it| it.to_string()));
    });
}
