//! A removal of several steps is cut at each of them, while others act on what it left.

use std::time::Duration;

use zklock::testing::{FaultProxy, Outage, Request, Trap};
use zklock::{Client, ZkCondvar, ZkMutex};

use crate::common::{self, eventually, observer, unique_path};
use crate::stage::{LONG, PROMPT, Task, await_queue, client, connect, directory, each, mutex};

#[derive(Clone, Copy, Debug)]
enum Cut {
    Before(usize),
    After(usize),
}

impl Cut {
    /// Cuts the proxy before or after that many requests about `path`.
    fn set(self, proxy: &FaultProxy, path: &str) -> Trap {
        let (Cut::Before(step) | Cut::After(step)) = self;
        let (path, mut seen) = (path.to_owned(), 0);
        let choose = move |request: &Request| {
            seen += usize::from(request.contains(&path));
            seen > step
        };
        match self {
            Cut::Before(_) => proxy.lose_request(Outage::Cut, choose),
            Cut::After(_) => proxy.lose_reply(Outage::Cut, choose),
        }
    }
}

/// `scenario` returns whether its cut struck. The last steps lie beyond the end of any removal.
fn at_every_step(scenario: fn(Cut) -> bool) {
    let cuts = (0..10).flat_map(|step| [Cut::Before(step), Cut::After(step)]);
    let struck = each(cuts, scenario);
    assert!(struck[0] && !struck[struck.len() - 1], "{struck:?}");
}

/// Has a mutex of its own, so that it can return while another waiter is cut off.
fn waiter(client: &Client, path: &str, timeout: Duration) -> Task<bool> {
    let lock = ZkMutex::stored(client, &unique_path("own"), 0).unwrap();
    let condvar = ZkCondvar::new(client, path).unwrap();
    let before = observer().queue(path).len();
    let waiter = Task::spawn(move || {
        let woken = condvar.wait_timeout(lock.lock().unwrap(), timeout);
        !woken.unwrap().1.timed_out()
    });
    await_queue(path, before + 1);
    waiter
}

/// Waits until the trap has struck, or `node` has gone without that.
fn await_cut(trap: &Trap, node: &str) -> bool {
    eventually("the cut, or the end of the removal", || {
        trap.wait(Duration::ZERO) || !observer().exists(node)
    });
    trap.wait(Duration::from_millis(100))
}

#[test]
fn a_notify_one_during_a_woken_waiters_cleanup_wakes_the_next() {
    at_every_step(|cut| {
        let (proxy, path) = (common::proxy(), directory("condvar"));
        let (victim, others) = (connect(proxy.address(), LONG), client());
        let [first, second] = [&victim, &others].map(|client| waiter(client, &path, LONG));
        let node = observer().queue(&path).remove(0);
        let condvar = ZkCondvar::new(&others, &path).unwrap();

        let trap = cut.set(&proxy, &path);
        condvar.notify_one().unwrap();
        let struck = await_cut(&trap, &node);
        drop(trap);
        condvar.notify_one().unwrap();
        proxy.heal();
        assert!(first.join_within(PROMPT) && second.join_within(PROMPT));
        eventually("nothing is left", || observer().children(&path).is_empty());
        struck
    });
}

#[test]
fn the_rest_of_a_robust_release_spares_the_next_holders_mark() {
    at_every_step(|cut| {
        let (proxy, path) = (common::proxy(), directory("robust"));
        let victim = connect(proxy.address(), LONG);
        let lock = mutex(&victim, &path).robust();
        let (trapping, traps) = crossbeam_channel::bounded(0);
        let release = Task::spawn(move || {
            let _guard = lock.lock().unwrap();
            (0..2).for_each(|_| trapping.send(()).unwrap());
        });
        traps.recv().unwrap();
        let node = observer().queue(&path).remove(0);
        let trap = cut.set(&proxy, &path);
        traps.recv().unwrap();
        let struck = await_cut(&trap, &node);
        drop(trap);

        // If the node has gone, the next holder is in before the release resumes.
        if observer().exists(&node) {
            proxy.heal();
        }
        let next = mutex(&client(), &path).robust();
        let _guard = next.try_lock_for(PROMPT).unwrap();
        proxy.heal();
        release.join();
        victim.contenders(&path).unwrap();
        assert!(observer().exists(&format!("{path}/_poison")));
        struck
    });
}
