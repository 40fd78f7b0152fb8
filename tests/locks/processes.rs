//! Real processes, judged by files that ZooKeeper knows nothing of.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use zklock::{Client, ZkBarrier, ZkOnceLock, ZkRwLock, ZkSemaphore};

use crate::common::{Child, parent, server, unique_path};
use crate::condvar::Stock;
use crate::flavour::Flavour;
use crate::support::*;

const PROCESSES: usize = 3;
const TURNS: usize = 5;

/// A file that all processes append to, so its lines are in the order of the events.
struct Journal(File);

impl Journal {
    fn path(root: &str) -> PathBuf {
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(&root[1..])
    }

    fn note(&self, line: &str) {
        (&self.0).write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    fn section(&self, name: &str) {
        self.note(&format!("enter {name}"));
        thread::sleep(Duration::from_millis(2));
        self.note(&format!("leave {name}"));
    }
}

/// Runs `work` in several processes at once. Gives their journal to the test, and `None` to them.
fn in_processes(work: impl Fn(&Client, &str, &Journal)) -> Option<Vec<String>> {
    if let Some(parent) = parent() {
        let (client, root) = (client_of(&parent.args[0]), &parent.args[1]);
        let file = File::options().append(true).open(Journal::path(root));
        parent.say("ready");
        parent.hear();
        work(&client, root, &Journal(file.unwrap()));
        return None;
    }
    let root = unique_path("processes");
    File::create(Journal::path(&root)).unwrap();
    let children = [(); PROCESSES].map(|()| Child::spawn("worker", &[server().address(), &root]));
    children.iter().for_each(|child| child.expect("ready"));
    children.iter().for_each(|child| child.say("go"));
    children.into_iter().for_each(Child::finish);
    let text = fs::read_to_string(Journal::path(&root)).unwrap();
    fs::remove_file(Journal::path(&root)).unwrap();
    Some(text.lines().map(str::to_owned).collect())
}

/// For each entry into a section, the sections that were then open, itself last.
fn occupancy(journal: &[String]) -> Vec<Vec<&str>> {
    let (mut open, mut entries) = (Vec::new(), Vec::new());
    for line in journal {
        match line.split_once(' ').unwrap() {
            ("enter", name) => {
                open.push(name);
                entries.push(open.clone());
            }
            (_, name) => _ = open.remove(open.iter().position(|n| *n == name).unwrap()),
        }
    }
    entries
}

#[test]
fn every_flavour_admits_one_process_at_a_time() {
    let Some(journal) = in_processes(|client, root, journal| {
        in_parallel(Flavour::EXCLUSIVE.len(), |n| {
            let name = format!("{:?}", Flavour::EXCLUSIVE[n]);
            let lock = Flavour::EXCLUSIVE[n].counter(client, &format!("{root}/{name}"));
            for _ in 0..TURNS {
                let guard = lock.hold();
                journal.section(&name);
                guard.unlock().unwrap();
            }
        });
    }) else {
        return;
    };
    let entries = occupancy(&journal);
    assert_eq!(entries.len(), Flavour::EXCLUSIVE.len() * PROCESSES * TURNS);
    for open in entries {
        let (entered, others) = open.split_last().unwrap();
        assert!(!others.contains(entered), "two holders of {entered}");
    }
}

#[test]
fn stored_counters_hand_out_each_number_once() {
    let Some(mut journal) = in_processes(|client, root, journal| {
        for flavour in Flavour::STORED {
            let lock = flavour.counter(client, &format!("{root}/{flavour:?}"));
            for _ in 0..TURNS {
                let mut guard = lock.hold();
                let number = guard.get();
                guard.set(number + 1);
                guard.unlock().unwrap();
                journal.note(&format!("{flavour:?} {number}"));
            }
        }
    }) else {
        return;
    };
    journal.sort();
    journal.dedup();
    assert_eq!(journal.len(), Flavour::STORED.len() * PROCESSES * TURNS);
}

#[test]
fn readers_share_and_a_writer_is_alone() {
    let Some(journal) = in_processes(|client, root, journal| {
        let lock = ZkRwLock::new(client, &format!("{root}/lock"), ()).unwrap();
        let barrier = ZkBarrier::new(client, &format!("{root}/barrier"), PROCESSES).unwrap();
        for _ in 0..TURNS {
            let guard = lock.read().unwrap();
            journal.section("read");
            drop(guard);
            let _guard = lock.write().unwrap();
            journal.section("write");
        }
        barrier.wait().unwrap();
        let _guard = lock.read().unwrap();
        journal.note("enter read");
        barrier.wait().unwrap();
    }) else {
        return;
    };
    let entries = occupancy(&journal);
    assert!(
        entries
            .iter()
            .all(|open| open.len() == 1 || !open.contains(&"write"))
    );
    assert_eq!(entries.last().unwrap(), &["read"; PROCESSES]);
}

#[test]
fn a_semaphore_admits_no_more_than_its_permits() {
    let Some(journal) = in_processes(|client, root, journal| {
        let semaphore = ZkSemaphore::new(client, root, 2).unwrap();
        in_parallel(2 * TURNS, |_| {
            let _permit = semaphore.acquire().unwrap();
            journal.section("permit");
        });
    }) else {
        return;
    };
    let entries = occupancy(&journal);
    assert_eq!(entries.len(), PROCESSES * 2 * TURNS);
    assert!(entries.iter().all(|open| open.len() <= 2));
}

#[test]
fn a_barrier_keeps_processes_in_step() {
    let Some(journal) = in_processes(|client, root, journal| {
        let barrier = ZkBarrier::new(client, root, PROCESSES).unwrap();
        for round in 0..TURNS {
            journal.note(&round.to_string());
            barrier.wait().unwrap();
        }
    }) else {
        return;
    };
    assert!(
        journal.len() == PROCESSES * TURNS && journal.is_sorted(),
        "{journal:?}"
    );
}

#[test]
fn a_condvar_passes_a_turn_from_process_to_process() {
    let Some(journal) = in_processes(|client, root, journal| {
        let stock = Stock::open(client, root);
        let barrier = ZkBarrier::new(client, &format!("{root}/start"), PROCESSES).unwrap();
        let mut has_turn = barrier.wait().unwrap().is_leader();
        for _ in 0..TURNS {
            if !std::mem::take(&mut has_turn) {
                stock.take_one().unwrap();
            }
            journal.section("turn");
            stock.add(1);
            stock.grew.notify_one().unwrap();
        }
    }) else {
        return;
    };
    assert_eq!(occupancy(&journal), [["turn"]; PROCESSES * TURNS]);
}

#[test]
fn one_process_fills_a_once_lock() {
    let Some(journal) = in_processes(|client, root, journal| {
        let cell = ZkOnceLock::new(client, root).unwrap();
        let value = cell.get_or_init(|| {
            journal.section("init");
            std::process::id()
        });
        journal.note(&value.unwrap().to_string());
    }) else {
        return;
    };
    assert_eq!(journal[..2], ["enter init", "leave init"]);
    assert_eq!(journal[2..], [&*journal[2]; PROCESSES]);
}
