//! Real cycles of threads, each of which holds one lock and waits for the next thread's.

use crossbeam_channel::{Receiver, unbounded};

use super::*;
use crate::model::{once_in, one_of};
use crate::{Error, ZkCondvar, ZkMultiLock, ZkReentrantMutex, ZkRwLock};

/// How one lock of a cycle is held, and how it is waited for.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Link {
    Mutex,
    Batch,
    Reentrant,
    /// The waiter wants it as a member of a multi-lock.
    Member,
    WriteAfterRead,
    ReadAfterWrite,
    /// Both read, and a thread outside the cycle waits between them to write.
    ReadBehindWriter,
    /// The waiter has slept on a condvar, and needs its mutex back.
    Relock,
}

/// One client's objects for a lock. Its link says which is used.
struct Objects {
    client: Client,
    link: Link,
    mutex: ZkMutex<()>,
    reentrant: ZkReentrantMutex<()>,
    table: ZkRwLock<()>,
}

impl Objects {
    fn new(client: &Client, path: &str, link: Link) -> Arc<Objects> {
        let mut mutex = ZkMutex::new(client, path, ()).unwrap();
        if link == Link::Batch {
            mutex = mutex.batched(one_of(&[LEG, SECOND]));
        }
        Arc::new(Objects {
            client: client.clone(),
            link,
            mutex,
            reentrant: ZkReentrantMutex::new(client, path, ()).unwrap(),
            table: ZkRwLock::new(client, path, ()).unwrap(),
        })
    }

    fn hold(&self) -> Box<dyn Guard + '_> {
        match self.link {
            Link::Reentrant => Box::new([(); 2].map(|()| self.reentrant.lock().unwrap())),
            Link::WriteAfterRead | Link::ReadBehindWriter => Box::new(self.table.read().unwrap()),
            Link::ReadAfterWrite => Box::new(self.table.write().unwrap()),
            _ => Box::new(self.mutex.lock().unwrap()),
        }
    }

    fn visit(&self, wait: Wait) -> Result<()> {
        match self.link {
            Link::Reentrant => self.reentrant.lock_with(wait).map(drop),
            Link::WriteAfterRead => self.table.write_with(wait).map(drop),
            Link::ReadAfterWrite | Link::ReadBehindWriter => self.table.read_with(wait).map(drop),
            Link::Member => {
                let path = format!("{}{}", one_of(&["/a", "/z"]), self.mutex.path());
                let spare = ZkMutex::new(&self.client, &path, ())?;
                ZkMultiLock::new((&spare, &self.mutex))?
                    .lock_with(wait)
                    .map(drop)
            }
            _ => self.mutex.lock_with(wait).map(drop),
        }
    }
}

/// Anything that is kept only for its drop.
trait Guard {}
impl<T> Guard for T {}

fn condvar(client: &Client) -> ZkCondvar {
    ZkCondvar::new(client, "/changed").unwrap()
}

fn path_of(lock: usize) -> String {
    format!("/cycle/{lock}")
}

struct Cycle {
    links: Vec<Link>,
    clients: Vec<Client>,
    /// When its last thread begins to wait.
    closed: Instant,
    /// Each thread's outcome, and when it came.
    outcomes: Receiver<(Result<()>, Instant)>,
    bystanders: Vec<JoinHandle<()>>,
}

impl Cycle {
    /// Returns as the threads start to wait. With `has_deadline`, one of them gives up in the end.
    fn start(director: &Client, has_deadline: bool) -> Cycle {
        use Link::*;
        let size = one_of(&[2, 2, 3, 2 + sim::pick(9)]);
        let clients = Vec::from_iter((0..=sim::pick(size)).map(|_| connect()));
        for client in &clients {
            Route::of(client).set_latency(less_than(LEG));
        }
        let any = [
            Mutex,
            Batch,
            Reentrant,
            Member,
            WriteAfterRead,
            ReadAfterWrite,
            ReadBehindWriter,
        ];
        let mut links = Vec::from_iter((0..size).map(|_| one_of(&any)));
        if once_in(4) {
            links[0] = Relock;
        }
        let homes = Vec::from_iter((0..size).map(|_| sim::pick(clients.len())));
        let objects = |thread: usize, lock: usize| {
            Objects::new(&clients[homes[thread]], &path_of(lock), links[lock])
        };
        let held = Vec::from_iter((0..size).map(|it| objects(it, it)));
        let spread = one_of(&[MOMENT, SECOND, 5 * SECOND]);
        let delays = Vec::from_iter((0..size).map(|_| less_than(spread)));
        let longest = *delays.iter().max().unwrap();
        // The last thread's wait may be a relock, which takes no deadline.
        let timed = has_deadline.then(|| sim::pick(size - 1));

        let (report, outcomes) = unbounded();
        let mut starts = Vec::new();
        // A sleeper must have had the first lock before the first thread takes it.
        for index in (0..size).rev() {
            let (own, next) = (held[index].clone(), (index + 1) % size);
            let is_shared = homes[index] == homes[next] && !once_in(3);
            let wanted = if is_shared {
                held[next].clone()
            } else {
                objects(index, next)
            };
            let ((start, started), (hold, holds)) = (unbounded::<()>(), unbounded());
            let (delay, report) = (delays[index], report.clone());
            let timeout = longest - delay + 3 * SECOND + less_than(6 * SECOND);
            thread::spawn(move || {
                let guard = own.hold();
                let result = if wanted.link == Relock {
                    let sleeper = wanted.mutex.lock().unwrap();
                    hold.send(()).unwrap();
                    condvar(&wanted.client).wait(sleeper).map(drop)
                } else {
                    hold.send(()).unwrap();
                    let _ = started.recv();
                    thread::sleep(delay);
                    wanted.visit(if timed == Some(index) {
                        Wait::timeout(timeout)
                    } else {
                        patient()
                    })
                };
                let ended = Instant::now();
                // A second victim would show while the first still has its guard.
                if result.is_err() {
                    thread::sleep(less_than(2 * SECOND));
                }
                drop(guard);
                report.send((result, ended)).unwrap();
            });
            holds.recv().unwrap();
            starts.push(start);
        }
        let mut bystanders = Vec::new();
        for lock in (0..size).filter(|&it| links[it] == ReadBehindWriter) {
            let writer = Objects::new(director, &path_of(lock), WriteAfterRead);
            bystanders.push(thread::spawn(move || writer.visit(patient()).unwrap()));
        }
        thread::sleep(10 * LEG);
        if links[0] == Relock {
            let (changed, delay) = (condvar(director), delays[size - 1]);
            bystanders.push(thread::spawn(move || {
                thread::sleep(delay);
                changed.notify_all().unwrap();
            }));
        }
        drop(starts);
        Cycle {
            links,
            clients,
            closed: Instant::now() + longest,
            outcomes,
            bystanders,
        }
    }

    /// Every call must end, and leave no note. Returns the errors, each with its time since the closing.
    fn errors(&mut self) -> Vec<(Error, Duration)> {
        let mut errors = Vec::new();
        for _ in &self.links {
            let Ok((result, ended)) = self.outcomes.recv_timeout(12 * SESSION) else {
                panic!(
                    "{:?} hangs after {errors:?}: {:?}",
                    self.links,
                    Cluster::contenders()
                );
            };
            errors.extend(
                result
                    .err()
                    .map(|it| (it, ended.saturating_duration_since(self.closed))),
            );
        }
        self.bystanders.drain(..).for_each(|it| it.join().unwrap());
        thread::sleep(3 * SECOND);
        assert_eq!(Cluster::contenders(), [], "{:?}", self.links);
        errors
    }

    /// Exactly one call must fail, with this kind and the name of each lock. Returns when it did.
    fn sole_failure(&mut self, kind: ErrorKind) -> Duration {
        let errors = self.errors();
        let [(error, time)] = &errors[..] else {
            panic!("{:?} ended with {errors:?}", self.links);
        };
        let text = error.to_string();
        let is_named = |lock| text.contains(&format!("waits for {}", path_of(lock)));
        let names_all = (0..self.links.len()).all(is_named);
        assert!(
            error.kind() == kind && names_all,
            "{:?}: {error:?}",
            self.links
        );
        *time
    }
}

#[test]
fn a_cycle_soon_has_exactly_one_victim() {
    explore(|director, _| {
        let mut cycle = Cycle::start(director, false);
        let time = cycle.sole_failure(ErrorKind::Deadlock);
        let allowed = if cycle.links.len() == 2 { 3 } else { 6 };
        assert!(time <= allowed * SECOND, "{:?} took {time:?}", cycle.links);
    });
}

#[test]
fn a_cycle_with_a_deadline_has_no_victim_and_its_timeout_names_it() {
    explore(|director, _| {
        Cycle::start(director, true).sole_failure(ErrorKind::TimedOut);
    });
}

#[test]
fn under_faults_a_cycle_ends_with_at_most_one_victim() {
    explore(|director, _| {
        let mut cycle = Cycle::start(director, false);
        for _ in 0..=sim::pick(3) {
            // Most of a search's work comes a second after the closing.
            let search = (cycle.closed + SECOND).saturating_duration_since(Instant::now());
            thread::sleep(one_of(&[less_than(search), search]) + less_than(10 * LEG));
            let route = Route::of(&cycle.clients[sim::pick(cycle.clients.len())]);
            one_of(&[Route::cut, Route::cut, Route::expire])(route);
            thread::sleep(less_than(one_of(&[LEG, SECOND])));
            route.mend();
        }
        let errors = cycle.errors();
        let count = |kind| errors.iter().filter(|(it, _)| it.kind() == kind).count();
        let (victims, losses) = (count(ErrorKind::Deadlock), count(ErrorKind::Lost));
        assert!(
            victims <= 1 && victims + losses == errors.len(),
            "{:?}: {errors:?}",
            cycle.links
        );
    });
}

/// Locks in one order give no cycle even with notes that are out of date. These orders are opposite.
#[test]
fn a_wait_that_is_over_closes_no_cycle() {
    explore(|a, b| {
        Route::of(a).set_latency(less_than(LEG));
        let link = one_of(&[Link::Mutex, Link::Batch]);
        let (outer, inner) = (mutex(a), Objects::new(a, "/inner", link));
        let rival = one_of(&[a, b]);
        let rivals_inner = if once_in(2) {
            inner.clone()
        } else {
            Objects::new(rival, "/inner", link)
        };
        let blocking = rivals_inner.hold();
        let (pass, passed) = unbounded();
        let first = thread::spawn(move || {
            let _guard = outer.lock().unwrap();
            inner.visit(patient()).unwrap();
            pass.send(()).unwrap();
            thread::sleep(4 * SECOND);
        });
        thread::sleep(SECOND + less_than(one_of(&[20 * LEG, SECOND])));
        let fault = flap(400, a);
        drop(blocking);
        passed.recv().unwrap();
        let guard = rivals_inner.hold();
        assert_eq!(kind(mutex(rival).lock()), Ok(()));
        [first, fault].into_iter().for_each(|it| it.join().unwrap());
        drop(guard);
        thread::sleep(2 * SECOND);
    });
}
