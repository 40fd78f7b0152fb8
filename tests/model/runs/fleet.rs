//! The processes of a run, each with one client and a few threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use checker::What;
use fastrand::Rng;
use parking_lot::Mutex;
use sim::Process;

use super::history::{self, Scribe};
use super::plan::Plan;
use crate::Client;
use crate::model::less_than;
use crate::model::workload::Workload;
use crate::zk::model::{BALANCER, Cluster, Route, address_of};

pub(super) struct Fleet {
    plan: Arc<Plan>,
    /// Those that have not crashed.
    members: Mutex<Vec<Member>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    is_stopping: Arc<AtomicBool>,
}

#[derive(Clone)]
pub(super) struct Member {
    pub process: Process,
    pub route: Route,
    client: Client,
    workload: Arc<Workload>,
    has_crashed: Arc<AtomicBool>,
}

impl Member {
    pub(super) fn number(&self) -> checker::Process {
        self.process.number() as checker::Process
    }

    /// Runs `action` on a thread of this process.
    fn run<T: Send + 'static>(
        &self,
        action: impl FnOnce(Member) -> T + Send + 'static,
    ) -> JoinHandle<T> {
        let member = self.clone();
        thread::spawn_in(self.process, format!("p{}", self.number()), || {
            action(member)
        })
    }
}

fn new_rng() -> Rng {
    Rng::with_seed(sim::pick(usize::MAX) as u64)
}

impl Fleet {
    pub(super) fn start(plan: &Arc<Plan>) -> Arc<Fleet> {
        for server in 0..plan.ensemble.servers {
            Cluster::ensemble(|it| it.set_lag(server, less_than(plan.usual_lag())));
        }
        let fleet = Arc::new(Fleet {
            plan: plan.clone(),
            members: Mutex::default(),
            threads: Mutex::default(),
            is_stopping: Arc::default(),
        });
        (0..plan.processes).for_each(|_| fleet.add_member());
        fleet
    }

    fn add_member(&self) {
        // The contract allows clocks to differ by a few percent.
        let (process, route, plan) = (
            Process::new(970 + sim::pick(61) as u32),
            Route::new(),
            self.plan.clone(),
        );
        route.set_latency(less_than(plan.latency / 2));
        route.roughen(plan.latency / 2);
        let connect = move || {
            let addresses = if plan.has_balancer {
                vec![BALANCER.to_string()]
            } else {
                (0..plan.ensemble.servers)
                    .map(|it| address_of(it).to_string())
                    .collect()
            };
            let builder = route
                .builder(&addresses.join(","))
                .identity(&process.number().to_string());
            let client = builder
                .session_timeout(plan.timeout())
                .connect_lazy()
                .unwrap();
            history::record(What::Connected);
            let workload = Workload::new(&client, &plan.mix, Box::new(Scribe), &mut new_rng());
            (client, Arc::new(workload))
        };
        let (client, workload) = thread::spawn_in(process, "connect".into(), connect)
            .join()
            .unwrap();
        let member = Member {
            process,
            route,
            client,
            workload,
            has_crashed: Arc::default(),
        };
        for _ in 0..self.plan.threads {
            let is_stopping = self.is_stopping.clone();
            let thread = member.run(move |member| {
                let mut rng = new_rng();
                while !is_stopping.load(SeqCst) && !member.has_crashed.load(SeqCst) {
                    member.workload.round(&mut rng);
                }
            });
            self.threads.lock().push(thread);
        }
        self.members.lock().push(member);
    }

    pub(super) fn any_member(&self) -> Member {
        let members = self.members.lock();
        members[sim::pick(members.len())].clone()
    }

    /// Nothing more of the process reaches a server or the history, and a new one takes its place.
    pub(super) fn crash(&self, member: &Member) {
        if member.has_crashed.swap(true, SeqCst) {
            return;
        }
        member.route.sever();
        history::note_crash(member.number());
        self.add_member();
        self.members
            .lock()
            .retain(|it| it.process != member.process);
        let closing = member.run(|member| member.client.close());
        self.threads.lock().push(closing);
    }

    /// Returns once every call has ended.
    pub(super) fn stop_working(&self) {
        self.is_stopping.store(true, SeqCst);
        let threads = std::mem::take(&mut *self.threads.lock());
        threads.into_iter().for_each(|it| it.join().unwrap());
    }

    pub(super) fn read_every_value(&self) {
        let reading = self
            .any_member()
            .run(|member| member.workload.read_every_value());
        reading.join().unwrap();
    }

    pub(super) fn close(&self) {
        // No lease is so recent that the end of its session could look early.
        thread::sleep(self.plan.timeout() / 10 + Duration::from_millis(1));
        for member in std::mem::take(&mut *self.members.lock()) {
            member.run(|member| member.client.close()).join().unwrap();
        }
    }
}
