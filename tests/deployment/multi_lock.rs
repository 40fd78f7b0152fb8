//! The server refuses a multi-lock's `update`. Only a robust member that was lost is poisoned.

use zklock::{Client, Error, ErrorKind, Result, Stored, ZkMultiLock, ZkMutex};
use zookeeper::Acl;

use crate::common::observer;
use crate::stage::*;

const GET_DATA: i32 = 4;
const THROTTLED: i32 = -127;

fn account(client: &Client, path: &str) -> ZkMutex<u32, Stored> {
    ZkMutex::stored(client, path, 0).unwrap().robust()
}

/// What the first holder in another client finds.
fn balance(path: &str) -> Result<u32> {
    let account = account(&client(), path);
    account.lock_with(patiently()).map(|balance| *balance)
}

/// Moves 5 between two accounts of 10, and runs `mishap` just before the write.
fn transfer([from, to]: &[String; 2], mishap: impl FnOnce()) -> Error {
    // The client cannot watch its nodes, so that only the refusal tells it what has happened.
    let tap = tap();
    tap.treat(|request| {
        if request.opcode() == GET_DATA && request.contains("-lock-") {
            return Treatment::Refuse(THROTTLED);
        }
        Treatment::Pass
    });
    let client = connect(&tap.address, LONG);
    let (from, to) = (account(&client, from), account(&client, to));
    *from.lock().unwrap() = 10;
    *to.lock().unwrap() = 10;
    let both = ZkMultiLock::new((&from, &to)).unwrap();
    let error = error_of(both.update(patiently(), |(from, to)| {
        (**from, **to) = (5, 15);
        mishap();
        Ok(())
    }));
    assert!(!to.is_poisoned());
    error
}

#[test]
fn the_loss_of_one_member_does_not_poison_the_other() {
    let paths = [directory("from"), directory("to")];
    let error = transfer(&paths, || {
        assert!(observer().delete(&observer().queue(&paths[0])[0]));
    });
    assert_eq!(error.kind(), ErrorKind::Lost);
    assert_eq!(error_of(balance(&paths[0])).kind(), ErrorKind::Poisoned);
    assert_eq!(balance(&paths[1]).unwrap(), 10);
}

#[test]
fn an_acl_that_refuses_one_member_poisons_neither() {
    let paths = [directory("from"), directory("to")];
    let error = transfer(&paths, || {
        let (value, read_only) = (format!("{}/_value", paths[0]), Acl::read_unsafe().clone());
        observer().raw().set_acl(&value, read_only, None).unwrap();
    });
    assert_eq!(error.kind(), ErrorKind::PermissionDenied);
    assert_eq!(paths.map(|path| balance(&path).unwrap()), [10, 10]);
}
