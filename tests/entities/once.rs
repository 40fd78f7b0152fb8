//! A robust once-lock does not run a half-done job again.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use zklock::{Client, Error, ErrorKind, Result, ZkMutex, ZkMutexGuard, ZkOnceLock};

use crate::common::{Child, parent, server, unique_path};
use crate::stage::client;
use crate::support::{doomed_client, fails, fails_saying, in_parallel, patiently};
use crate::way::on_each_site;

/// Another replica's object, with a session of its own.
fn replica(client: &Client, path: &str) -> ZkOnceLock<u32> {
    ZkOnceLock::new(&client.new_session().unwrap(), path)
        .unwrap()
        .robust()
}

fn fail(once: &ZkOnceLock<u32>) {
    let outcome = once.get_or_try_init(patiently(), |_| Err(Error::from(ErrorKind::InvalidData)));
    fails(outcome, ErrorKind::InvalidData);
}

fn must_not_run(once: &ZkOnceLock<u32>) -> Result<u32> {
    once.get_or_try_init(patiently(), |_| panic!("the job ran again"))
        .copied()
}

fn poison_cause(client: &Client, path: &str) -> Option<String> {
    client.status(path).unwrap()?.poison_cause
}

#[test]
fn a_failed_init_poisons_it_for_all_until_someone_clears_that() {
    on_each_site(|client, path| {
        let [first, second, operator] = [(); 3].map(|()| replica(client, path));
        fail(&first);
        for once in [&first, &second] {
            fails_saying(
                must_not_run(once),
                ErrorKind::Poisoned,
                &["work had failed"],
            );
            assert_eq!(once.get().unwrap(), None);
        }
        operator.clear_poison().unwrap();
        assert_eq!(first.get_or_init(|| 1).unwrap(), &1);
        assert_eq!(must_not_run(&second).unwrap(), 1);
        assert_eq!(poison_cause(client, path), None);
    });
}

#[test]
fn an_init_that_panics_poisons_it() {
    on_each_site(|client, path| {
        let once = replica(client, path);
        let crash = || once.get_or_init(|| std::panic::resume_unwind(Box::new(())));
        assert!(std::panic::catch_unwind(crash).is_err());
        fails_saying(
            must_not_run(&replica(client, path)),
            ErrorKind::Poisoned,
            &["panicked"],
        );
        fails(must_not_run(&once), ErrorKind::Poisoned);
    });
}

#[test]
fn an_init_whose_process_is_killed_poisons_it() {
    if let Some(parent) = parent() {
        let once = ZkOnceLock::new(&doomed_client(&parent.args[0]), &parent.args[1]);
        let job = || {
            parent.say("half done");
            parent.hear().len()
        };
        once.unwrap().robust().get_or_init(job).unwrap();
        return;
    }
    let (client, path) = (client(), unique_path("once"));
    let mut child = Child::spawn("replica", &[server().address(), &path]);
    child.expect("half done");
    assert_eq!(poison_cause(&client, &path), None);
    child.kill();
    fails_saying(
        must_not_run(&replica(&client, &path)),
        ErrorKind::Poisoned,
        &["crashed"],
    );
}

#[test]
fn three_failing_replicas_run_it_once_and_three_plain_ones_three_times() {
    on_each_site(|client, path| {
        let count_runs = |open: &(dyn Fn() -> ZkOnceLock<u32> + Sync)| {
            let runs = AtomicUsize::new(0);
            let job = |_: &_| {
                runs.fetch_add(1, SeqCst);
                Err(Error::from(ErrorKind::InvalidData))
            };
            let kinds = in_parallel(3, |_| {
                open().get_or_try_init(patiently(), job).unwrap_err().kind()
            });
            let poisoned = kinds.iter().filter(|it| **it == ErrorKind::Poisoned);
            (runs.load(SeqCst), poisoned.count())
        };
        assert_eq!(
            count_runs(&|| ZkOnceLock::new(client, path).unwrap()),
            (3, 0)
        );
        assert_eq!(count_runs(&|| replica(client, path)), (1, 2));
    });
}

#[test]
fn an_init_that_accepts_the_poison_runs_and_clears_it_only_by_succeeding() {
    on_each_site(|client, path| {
        let (once, accepting) = (replica(client, path), || patiently().accept_poison());
        fail(&replica(client, path));
        let again = once.get_or_try_init(accepting(), |_| Err(Error::from(ErrorKind::InvalidData)));
        fails(again, ErrorKind::InvalidData);
        fails(must_not_run(&replica(client, path)), ErrorKind::Poisoned);

        assert_eq!(
            once.get_or_try_init(accepting(), |_| Result::<_>::Ok(2))
                .unwrap(),
            &2
        );
        assert_eq!(must_not_run(&replica(client, path)).unwrap(), 2);
        assert_eq!(poison_cause(client, path), None);
    });
}

#[test]
fn a_stored_value_wins_over_poison() {
    on_each_site(|client, path| {
        let once = replica(client, path);
        fail(&once);
        let lock = ZkMutex::stored(client, path, 0).unwrap();
        let mut guard = lock.lock().unwrap();
        *guard = 3;
        ZkMutexGuard::save(&mut guard).unwrap();
        guard.unlock().unwrap();

        assert!(poison_cause(client, path).is_some());
        assert_eq!(must_not_run(&once).unwrap(), 3);
        assert_eq!(must_not_run(&replica(client, path)).unwrap(), 3);
    });
}
