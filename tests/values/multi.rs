//! `update` on a multi-lock: all the members are written, or none.

use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use zklock::{
    Client, Error, ErrorKind, Result, Stored, ZkMultiLock, ZkMutex, ZkRwLock, ZkSemaphore,
};

use crate::common::{observer, unique_path};
use crate::support::*;

type Account = ZkMutex<i32, Stored>;

/// Two accounts of 10, for each kind of mutex.
fn pairs(client: &Client) -> [[Account; 2]; 3] {
    let kinds: [fn(Account) -> Account; 3] = [
        |account| account,
        Account::robust,
        |account| account.batched(Duration::from_millis(20)),
    ];
    let open = || ZkMutex::stored(client, &unique_path("multi"), 10).unwrap();
    kinds.map(|kind| [kind(open()), kind(open())])
}

/// Moves 3 from the first account to the second, and then calls `last`.
fn transfer<E: From<Error>>(
    [a, b]: &[Account; 2],
    last: impl FnOnce() -> Result<(), E>,
) -> Result<(), E> {
    ZkMultiLock::new((a, b))?.update(patiently(), |(a, b)| {
        **a -= 3;
        **b += 3;
        last()
    })
}

fn stored(pair: &[Account; 2]) -> [Option<i32>; 2] {
    (pair.each_ref()).map(|account| stored_text(account.path()).map(|text| text.parse().unwrap()))
}

#[test]
fn the_members_are_written_in_one_transaction() {
    for pair in pairs(&client()) {
        for expected in [[7, 13], [4, 16]] {
            transfer(&pair, || Result::<()>::Ok(())).unwrap();
            assert_eq!(stored(&pair), expected.map(Some));
            assert_eq!(last_write(pair[0].path()), last_write(pair[1].path()));
        }
        for account in &pair {
            await_nodes(account.path(), 0);
            assert_eq!(observer().children(account.path()), ["_value"]);
        }
    }
}

#[test]
fn an_error_writes_none_and_poisons_none() {
    for pair in pairs(&client()) {
        let outcome = transfer(&pair, || Err(None::<Error>));
        assert!(outcome.unwrap_err().is_none());
        assert_eq!(stored(&pair), [None, None]);
        transfer(&pair, || Result::<()>::Ok(())).unwrap();
        assert_eq!(stored(&pair), [Some(7), Some(13)]);
    }
}

#[test]
fn a_panic_writes_none_and_poisons_all() {
    for pair in pairs(&client()) {
        let panicking = || transfer::<Error>(&pair, || panic::resume_unwind(Box::new(())));
        assert!(panic::catch_unwind(AssertUnwindSafe(panicking)).is_err());
        assert_eq!(stored(&pair), [None, None]);
        for account in &pair {
            fails(account.lock(), ErrorKind::Poisoned);
        }
    }
}

#[test]
fn the_loss_of_either_member_writes_none() {
    for lost in [0, 1] {
        for pair in pairs(&client()) {
            let outcome = transfer(&pair, || {
                assert!(observer().delete(&nodes(pair[lost].path())[0]));
                Ok(())
            });
            fails(outcome, ErrorKind::Lost);
            assert_eq!(stored(&pair), [None, None]);
            for account in &pair {
                assert_eq!(*account.lock_with(patiently().accept_poison()).unwrap(), 10);
            }
        }
    }
}

#[test]
fn members_that_are_not_written_fence_the_write_too() {
    for lost in [None, Some("price"), Some("local"), Some("permits")] {
        let (client, root) = (client(), unique_path("multi"));
        let path = |name: &str| format!("{root}/{name}");
        let till = ZkRwLock::stored(&client, &path("till"), 0).unwrap();
        let price = ZkRwLock::stored(&client, &path("price"), 5).unwrap();
        let local = ZkMutex::new(&client, &path("local"), ()).unwrap();
        let permits = ZkSemaphore::new(&client, &path("permits"), 2).unwrap();
        let all = ZkMultiLock::new((&till, price.reader(), &local, &permits)).unwrap();
        let outcome = all.update(patiently(), |(till, price, ..)| -> Result<()> {
            for node in lost.map(|name| nodes(&path(name))).unwrap_or_default() {
                observer().delete(&node);
            }
            **till += **price;
            Ok(())
        });
        let expected = lost.map_or((None, 5), |_| (Some(ErrorKind::Lost), 0));
        let kind = outcome.err().map(|error| error.kind());
        assert_eq!((kind, till.peek().unwrap()), expected, "lost {lost:?}");
        assert_eq!(stored_text(&path("price")), None);
        await_nodes(&root, 0);
    }
}

#[test]
fn a_vec_of_members_writes_only_those_that_changed() {
    let (client, root) = (client(), unique_path("multi"));
    let open = |n| ZkMutex::stored(&client, &format!("{root}/{n}"), 0).unwrap();
    let accounts: Vec<Account> = (0..20).map(open).collect();
    let all = ZkMultiLock::new(Vec::from_iter(&accounts)).unwrap();
    let set = |last| {
        all.update(patiently(), |guards| -> Result<()> {
            guards.iter_mut().for_each(|guard| **guard = 1);
            *guards[19] = last;
            Ok(())
        })
    };
    set(1).unwrap();
    let first = last_write(accounts[0].path());
    set(2).unwrap();
    for (index, account) in accounts.iter().enumerate() {
        assert_eq!(last_write(account.path()) == first, index != 19);
    }
}

#[test]
fn members_of_two_clients_are_refused() {
    let pair = [(); 2].map(|()| ZkMutex::stored(&client(), &unique_path("multi"), 10).unwrap());
    fails_saying(
        transfer(&pair, || Ok(())),
        ErrorKind::InvalidInput,
        &["client"],
    );
    assert_eq!(stored(&pair), [None, None]);
    for account in &pair {
        account.try_lock().unwrap().unlock().unwrap();
    }
}

#[test]
fn too_many_bytes_together_are_refused_and_cost_no_connection() {
    let proxy = crate::common::proxy();
    let client = client_of(proxy.address());
    let open = || ZkMutex::stored(&client, &unique_path("multi"), String::new()).unwrap();
    let (a, b) = (open().robust(), open().robust());
    let both = ZkMultiLock::new((&a, &b)).unwrap();
    let fill = |bytes| {
        both.update(patiently(), |(a, b)| {
            (**a, **b) = ("a".repeat(bytes), "b".repeat(bytes));
            Ok(())
        })
    };
    fails_saying(fill(600_000), ErrorKind::InvalidInput, &["bytes"]);
    assert_eq!((stored_text(a.path()), stored_text(b.path())), (None, None));
    fill(490_000).unwrap();
    assert_eq!(b.peek().unwrap().len(), 490_000);
    assert_eq!(proxy.connections(), 1);
}

#[test]
fn one_value_that_cannot_be_stored_keeps_the_others_unwritten() {
    let client = client();
    let open = || ZkMutex::stored(&client, &unique_path("multi"), 0.5).unwrap();
    let (a, b) = (open(), open());
    let both = ZkMultiLock::new((&a, &b)).unwrap();
    let outcome = both.update(patiently(), |(a, b)| {
        (**a, **b) = (1.5, f64::NAN);
        Ok(())
    });
    fails_saying(outcome, ErrorKind::InvalidInput, &[b.path()]);
    assert_eq!((*a.lock().unwrap(), *b.lock().unwrap()), (0.5, 0.5));
}

#[test]
fn a_guard_that_is_moved_into_an_update_writes_nothing_either() {
    let [a, stranger] = pairs(&client()).into_iter().next().unwrap();
    let multi = ZkMultiLock::new([&a].to_vec()).unwrap();
    let outcome = multi.update(patiently(), |guards| {
        guards[0] = stranger.lock()?;
        *guards[0] += 1;
        Result::<()>::Ok(())
    });
    fails(outcome, ErrorKind::InvalidInput);
    assert_eq!(stored_text(stranger.path()), None);
}
