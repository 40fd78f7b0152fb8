//! How the bytes that a server sends grow with the crowd, for each primitive.

use std::sync::Barrier;
use std::thread;

use zklock::testing::Server;
use zklock::{Client, ZkBarrier, ZkCondvar, ZkMutex, ZkRwLock, ZkSemaphore};

use crate::common::{PATIENCE, eventually, metric};
use crate::subject::{report, size};

const CLIENTS: usize = 20;
/// What one contender adds to a listing.
const NAME: u64 = 59;

type Run = fn(&Crowd<'_>);

struct Crowd<'a> {
    server: &'a Server,
    clients: &'a [Client],
    path: String,
    threads: usize,
}

impl Crowd<'_> {
    /// Starts `visit` on every thread at once. When all of them wait, `release` lets them go.
    fn run(&self, visit: impl Fn(&Client) + Sync, release: impl FnOnce()) {
        let (start, nodes) = (Barrier::new(self.threads), || {
            metric(self.server, "zk_ephemerals_count")
        });
        let before = nodes();
        thread::scope(|scope| {
            for client in self.clients.iter().cycle().take(self.threads) {
                let (start, visit) = (&start, &visit);
                let builder = thread::Builder::new().stack_size(256 << 10);
                let work = move || (start.wait(), visit(client));
                builder.spawn_scoped(scope, work).unwrap();
            }
            eventually("all wait", || nodes() >= before + self.threads as u64);
            release();
        });
    }

    fn mutex(&self) {
        let open = |client: &Client| ZkMutex::new(client, &self.path, ()).unwrap();
        let ours = open(&self.clients[0]);
        let guard = ours.lock().unwrap();
        self.run(|client| drop(open(client).lock().unwrap()), || drop(guard));
    }

    fn rwlock(&self, visit: fn(ZkRwLock<()>)) {
        let open = |client: &Client| ZkRwLock::new(client, &self.path, ()).unwrap();
        let ours = open(&self.clients[0]);
        let guard = ours.write().unwrap();
        self.run(|client| visit(open(client)), || drop(guard));
    }

    fn readers(&self) {
        self.rwlock(|lock| drop(lock.read().unwrap()));
    }

    fn writers(&self) {
        self.rwlock(|lock| drop(lock.write().unwrap()));
    }

    fn semaphore(&self) {
        let open = |client: &Client| ZkSemaphore::new(client, &self.path, 4).unwrap();
        let all = open(&self.clients[0]).acquire_many(4, zklock::Wait::forever());
        self.run(|client| drop(open(client).acquire().unwrap()), || drop(all));
    }

    /// The mutex is taken on the way in and on the way out.
    fn condvar(&self) {
        let open = |client: &Client| {
            let flag = ZkMutex::stored(client, &self.path, false).unwrap();
            (
                flag,
                ZkCondvar::new(client, &format!("{}-set", self.path)).unwrap(),
            )
        };
        let visit = |client: &Client| {
            let (flag, changed) = open(client);
            drop(
                changed
                    .wait_while(flag.lock().unwrap(), |set| !*set)
                    .unwrap(),
            );
        };
        self.run(visit, || {
            let (flag, changed) = open(&self.clients[0]);
            *flag.lock().unwrap() = true;
            changed.notify_all().unwrap();
        });
    }

    fn barrier(&self) {
        let parties = self.threads.min(999) + 1;
        let arrive = |client: &Client| {
            _ = ZkBarrier::new(client, &self.path, parties)
                .unwrap()
                .wait()
                .unwrap()
        };
        let crowd = Crowd {
            threads: parties - 1,
            path: self.path.clone(),
            ..*self
        };
        crowd.run(arrive, || arrive(&self.clients[0]));
    }
}

#[test]
fn a_crowd_costs_less_than_two_listings_for_each_thread() {
    let server = Server::builder().jvm_flag("-Xmx1g").start().unwrap();
    let connect = |_| {
        Client::builder(server.address())
            .session_timeout(PATIENCE)
            .connect()
    };
    let clients: Vec<_> = (0..CLIENTS).map(connect).map(Result::unwrap).collect();
    let primitives: [(&str, Run); 6] = [
        ("mutex", |crowd| crowd.mutex()),
        ("readers", |crowd| crowd.readers()),
        ("writers", |crowd| crowd.writers()),
        ("semaphore", |crowd| crowd.semaphore()),
        ("condvar", |crowd| crowd.condvar()),
        ("barrier", |crowd| crowd.barrier()),
    ];
    for (name, run) in primitives {
        let largest = (name == "mutex").then_some(5000);
        for threads in size(vec![100], [100, 1000].into_iter().chain(largest).collect()) {
            let sent = || metric(&server, "zk_response_bytes");
            let (before, path) = (sent(), format!("/{name}{threads}"));
            run(&Crowd {
                server: &server,
                clients: &clients,
                path,
                threads,
            });
            let each = (sent() - before) / threads as u64;
            report(format!("{name}, {threads} threads: {each} bytes each"));
            // A condvar's thread goes through two queues besides its own.
            let queues = if name == "condvar" { 3 } else { 1 };
            assert!(each < queues * 2 * NAME * threads as u64, "{name}: {each}");
        }
    }
}
