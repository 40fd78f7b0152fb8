//! `zklock clear-poison`.

use std::error::Error;
use std::time::{Duration, UNIX_EPOCH};

use zklock::{ErrorKind, Wait, ZkMutex, ZkMutexGuard, ZkOnceLock};

use crate::common::{observer, unique_path};
use crate::program::{HOLD, Running, ask, client_named, outcome, poison, run};

#[test]
fn it_lets_a_service_in_again_and_keeps_the_value() {
    let path = unique_path("poison");
    ask(&["set", &path, "7"]).exited(0);
    poison(&path, "crashed");
    let service = ZkMutex::stored(&client_named("service"), &path, 0u32);
    let service = service.unwrap().robust();
    assert_eq!(service.lock().unwrap_err().kind(), ErrorKind::Poisoned);

    let lines = ask(&["clear-poison", &path]).exited(0).lines;
    assert_eq!(lines, ["cleared the poison of crashed"]);
    assert_eq!(*service.lock().unwrap(), 7);
}

#[test]
fn it_needs_the_lock() {
    let path = unique_path("poison");
    poison(&path, "crashed");
    let holder = Running::holding(&mut run(&[], &path, HOLD));
    ask(&["clear-poison", "-n", &path]).exited(1);
    holder.release();
    ask(&["clear-poison", "-n", &path]).exited(0);
}

#[test]
fn it_leaves_the_mark_of_a_running_holder_and_names_a_mistyped_path() {
    let path = unique_path("poison");
    ask(&["clear-poison", &path])
        .exited(66)
        .complained("no such path");
    let lock = ZkMutex::new(&client_named("healthy"), &path, ());
    let lock = lock.unwrap().robust();
    let _guard = lock.lock().unwrap();
    ask(&["clear-poison", &path])
        .exited(66)
        .complained("not poisoned");
    assert!(observer().exists(&format!("{path}/_poison")));
}

/// Sees that `status` tells of the failure that "failing" has just reported, and clears it.
#[track_caller]
fn inspect_and_clear(path: &str) {
    let made = observer().stat(&format!("{path}/_poison")).unwrap().ctime;
    let made = UNIX_EPOCH + Duration::from_millis(made as u64);
    let time = humantime::format_rfc3339_seconds(made).to_string();
    let expected = [
        "poisoned by: failing",
        &format!("poisoned at: {time}"),
        "cause: it reported that its work had failed",
    ];
    assert_eq!(ask(&["status", path]).exited(0).lines[1..4], expected);
    let report = ask(&["status", "--json", path]).exited(0).json();
    assert_eq!(report["poisoned_at"], time);
    let lines = ask(&["clear-poison", path]).exited(0).lines;
    assert_eq!(lines, ["cleared the poison of failing"]);
}

#[test]
fn it_serves_a_robust_once_lock() {
    let path = unique_path("poison");
    let once = ZkOnceLock::new(&client_named("failing"), &path);
    let once = once.unwrap().robust();
    let fail = |_: &_| Err::<u32, Box<dyn Error>>("the disk is full".into());
    assert!(once.get_or_try_init(Wait::forever(), fail).is_err());
    let refusal = once.get_or_init(|| 7).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Poisoned);
    inspect_and_clear(&path);
    assert_eq!(once.get_or_init(|| 8).unwrap(), &8);
}

#[test]
fn it_serves_a_lock_that_its_guard_poisoned() {
    let path = unique_path("poison");
    let lock = ZkMutex::new(&client_named("failing"), &path, ());
    let lock = lock.unwrap().robust();
    ZkMutexGuard::poison(lock.lock().unwrap()).unwrap();
    inspect_and_clear(&path);
    lock.lock().unwrap().unlock().unwrap();
}

#[test]
fn it_serves_a_robust_run() {
    let path = unique_path("poison");
    let options = ["--robust", "--identity=failing"];
    outcome(&mut run(&options, &path, "false")).exited(1);
    inspect_and_clear(&path);
    outcome(&mut run(&options, &path, "true")).exited(0);
}

#[test]
fn of_several_paths_it_clears_all_that_it_can_and_exits_with_what_matters() {
    let [sound, taken, first, last] = [(); 4].map(|()| unique_path("poison"));
    for path in [&taken, &first, &last] {
        poison(path, "crashed\x1b");
    }
    let holder = Running::holding(&mut run(&[], &taken, HOLD));
    let ended = ask(&["clear-poison", "-n", &first, &sound, &taken, &last]).exited(1);
    let cleared =
        [&first, &last].map(|path| format!(r"{path}: cleared the poison of crashed\u001b"));
    assert_eq!(ended.complained(&sound).complained(&taken).lines, cleared);

    holder.release();
    ask(&["clear-poison", &sound, &taken]).exited(66);
    for path in [&taken, &first, &last] {
        assert!(!observer().exists(&format!("{path}/_poison")));
        poison(path, "crashed");
    }
    ask(&["clear-poison", &taken, &first, &last]).exited(0);
}
