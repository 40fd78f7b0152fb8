//! A wait that lasts only as long as a lease.

use std::time::Duration;

use zklock::{Cancel, Client, ErrorKind, Result, Wait, ZkBarrier, ZkCondvar, ZkMutex, ZkSemaphore};

use crate::cast::*;
use crate::stage::{Task, each, mutex};
use crate::support::{BRIEF, fails, fails_saying};

#[derive(Clone, Copy, Debug)]
enum Waiter {
    Lock,
    Watcher,
    Condvar,
    Semaphore,
    Barrier,
}

impl Waiter {
    /// Waits for something that never comes.
    fn wait(self, client: &Client, path: &str, wait: Wait) -> Result<()> {
        match self {
            Waiter::Lock => {
                let obstacle = mutex(client, path);
                let _guard = obstacle.lock()?;
                let (ours, wait) = (mutex(client, path), wait);
                Task::spawn(move || ours.lock_with(wait).map(drop)).join()
            }
            Waiter::Watcher => {
                let mut watcher = ZkMutex::stored(client, path, 0)?.watch();
                watcher.changed(Wait::forever())?;
                watcher.changed(wait).map(drop)
            }
            Waiter::Condvar => {
                let lock = mutex(client, &format!("{path}-mutex"));
                ZkCondvar::new(client, path)?
                    .wait_with(lock.lock()?, wait)
                    .map(drop)
            }
            Waiter::Semaphore => {
                let semaphore = ZkSemaphore::new(client, path, 1)?;
                let _only_permit = semaphore.acquire()?;
                semaphore.acquire_with(wait).map(drop)
            }
            Waiter::Barrier => ZkBarrier::new(client, path, 2)?.wait_with(wait).map(drop),
        }
    }
}

fn on_each_waiter(test: fn(&Site, Waiter)) {
    use Waiter::*;
    each(
        [Lock, Watcher, Condvar, Semaphore, Barrier],
        move |waiter| {
            on_each_site(move |site| test(site, waiter));
        },
    );
}

#[test]
fn a_release_ends_the_wait_and_leaves_no_node() {
    on_each_waiter(|site, waiter| {
        let (client, [leader, path]) = (site.client(), paths());
        let lock = mutex(&client, &leader);
        let guard = lock.lock().unwrap();
        let (wait, its_path) = (Wait::forever().while_held(&guard.lease()), path.clone());
        let task = Task::spawn(move || waiter.wait(&client, &its_path, wait));
        task.assert_blocked();
        drop(guard);
        fails_saying(task.join(), ErrorKind::Lost, &[&leader]);
        site.await_empty(&[&path]);
    });
}

#[test]
fn the_loss_of_any_of_its_leases_ends_the_wait() {
    on_each_waiter(|site, waiter| {
        let (client, [lasting, limited, path]) = (site.client(), paths());
        let lasting = mutex(&client, &lasting);
        let limited = mutex(&site.client(), &limited).max_hold(Duration::from_secs(1));
        let guards = [limited.lock().unwrap(), lasting.lock().unwrap()];
        let wait = Wait::forever()
            .while_held(&guards[0].lease())
            .while_held(&guards[1].lease());
        let task = Task::spawn(move || waiter.wait(&client, &path, wait));
        fails(task.join(), ErrorKind::Lost);
        assert!(!guards[0].lease().is_held() && guards[1].lease().is_held());
    });
}

#[test]
fn it_combines_with_a_deadline_and_a_cancel() {
    on_each_site(|site| {
        let (client, [leader, path]) = (site.client(), &paths());
        let lock = mutex(&client, leader);
        let guard = lock.lock().unwrap();
        let timed = Wait::timeout(BRIEF).while_held(&guard.lease());
        fails(Waiter::Lock.wait(&client, path, timed), ErrorKind::TimedOut);

        let cancel = Cancel::new();
        let wait = Wait::forever()
            .while_held(&guard.lease())
            .cancel_on(&cancel);
        let path = path.clone();
        let task = Task::spawn(move || Waiter::Lock.wait(&client, &path, wait));
        task.assert_blocked();
        cancel.cancel();
        fails(task.join(), ErrorKind::Cancelled);
    });
}

#[test]
fn even_a_free_lock_is_not_taken_once_the_lease_has_ended() {
    on_each_site(|site| {
        let client = site.client();
        let [leader, free] = paths().map(|path| mutex(&client, &path));
        let lease = leader.lock().unwrap().lease();
        fails(
            free.lock_with(Wait::forever().while_held(&lease)),
            ErrorKind::Lost,
        );
    });
}
