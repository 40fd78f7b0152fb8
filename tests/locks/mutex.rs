//! What the shared suite cannot say about `ZkMutex`.

use std::io::{self, Write};
use std::sync::Arc;

use zklock::{ErrorKind, Wait, ZkMutex, ZkMutexGuard, ZkReentrantMutex, ZkRwLock};

use crate::common::{observer, proxy, unique_path};
use crate::flavour::Flavour;
use crate::support::{client, client_of, fails, nodes, panic_holding};

macro_rules! owner_tests {
    ($($module:ident: $lock:ident.$take:ident,)*) => {$(
        mod $module {
            use super::*;

            #[test]
            fn its_owner_reaches_the_value_without_locking() {
                let (client, path) = (client(), unique_path("owner"));
                let mut lock = $lock::new(&client, &path, vec![1]).unwrap();
                lock.get_mut().unwrap().push(2);
                assert!(!observer().exists(&path));
                assert_eq!(*lock.$take().unwrap(), [1, 2]);
                client.close();
                assert_eq!(lock.into_inner().unwrap(), [1, 2]);
            }

            #[test]
            fn poison_stops_its_owner_too() {
                let value = Arc::new(());
                let mut lock = $lock::new(&client(), &unique_path("owner"), value.clone()).unwrap();
                panic_holding(|| lock.$take().unwrap());
                fails(lock.get_mut(), ErrorKind::Poisoned);
                fails(lock.into_inner(), ErrorKind::Poisoned);
                assert_eq!(Arc::strong_count(&value), 1);
            }

            #[test]
            fn its_guard_prints_as_the_value_and_it_prints_while_held() {
                let path = unique_path("print");
                let lock = $lock::new(&client(), &path, "a").unwrap();
                let guard = lock.$take().unwrap();
                assert_eq!(format!("{guard:>3} {guard:?}"), r#"  a "a""#);
                assert!(format!("{lock:?}").contains(&path));
                assert_eq!(lock.path(), path);
            }
        }
    )*};
}

owner_tests! {
    plain: ZkMutex.lock,
    rwlock: ZkRwLock.write,
    reentrant: ZkReentrantMutex.lock,
}

#[test]
fn constructors_and_debug_send_nothing() {
    let (proxy, path) = (proxy(), unique_path("idle"));
    let client = client_of(proxy.address());
    let requests = proxy.requests();
    let _locks = Flavour::EXCLUSIVE.map(|flavour| flavour.counter(&client, &path));
    let mutex = ZkMutex::stored(&client, &path, 0).unwrap().robust();
    assert!(format!("{mutex:?} {client:?}").contains(&path));
    assert!(!mutex.is_poisoned());
    client.close();
    assert!(!requests.try_iter().any(|request| request.contains(&path)));
}

#[test]
fn an_owned_guard_outlives_the_mutex_and_the_client() {
    struct Job(ZkMutexGuard<'static, u8>);
    let path = unique_path("owned");
    let job = {
        let mutex = Arc::new(ZkMutex::new(&client(), &path, 4).unwrap());
        Job(mutex.lock_owned(Wait::forever()).unwrap())
    };
    assert_eq!(*job.0, 4);
    assert!(job.0.lease().is_held());
    assert_eq!(nodes(&path).len(), 1);
    job.0.unlock().unwrap();
    assert!(nodes(&path).is_empty());
}

#[test]
fn errors_and_guards_fit_into_io_code() -> io::Result<()> {
    let path = unique_path("io");
    let ledger = ZkMutex::new(&client(), &path, Vec::new())?;
    writeln!(ledger.lock()?, "paid")?;
    let guard = ledger.lock()?;
    assert_eq!(*guard, b"paid\n");

    let busy = io::Error::from(ledger.try_lock().unwrap_err());
    assert_eq!(busy.kind(), io::ErrorKind::WouldBlock);
    assert!(busy.to_string().contains(&path));
    let late = io::Error::from(ledger.try_lock_for(Default::default()).unwrap_err());
    assert_eq!(late.kind(), io::ErrorKind::TimedOut);
    Ok(())
}

#[test]
fn a_thread_can_nest_two_mutexes_and_release_them_in_any_order() {
    let client = client();
    let [a, b] = ["a", "b"].map(|name| ZkMutex::new(&client, &unique_path(name), ()).unwrap());
    let (outer, inner) = (a.lock().unwrap(), b.lock().unwrap());
    drop(outer);
    fails(b.lock(), ErrorKind::Deadlock);
    a.lock().unwrap().unlock().unwrap();
    inner.unlock().unwrap();
}

#[test]
fn a_local_value_survives_a_panic_as_the_holder_left_it() {
    let mutex = ZkMutex::new(&client(), &unique_path("half"), 1).unwrap();
    panic_holding(|| {
        let mut guard = mutex.lock().unwrap();
        *guard = 2;
        guard
    });
    assert_eq!(
        *mutex.lock_with(Wait::forever().accept_poison()).unwrap(),
        2
    );
    mutex.clear_poison().unwrap();
    assert_eq!(mutex.into_inner().unwrap(), 2);
}

#[test]
fn a_deadline_that_has_passed_is_one_try() {
    let mutex = ZkMutex::new(&client(), &unique_path("wait"), ()).unwrap();
    let wait = Wait::until(std::time::Instant::now());
    let _guard = mutex.lock_with(wait.clone()).unwrap();
    fails(mutex.lock_with(wait), ErrorKind::TimedOut);
}
