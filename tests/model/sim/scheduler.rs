//! Runs one thread at a time: the one with the highest priority that is not blocked.
//!
//! Priorities are random, and now and then the running thread drops below all the others. It then
//! stalls for as long as they have work, which finds far more races than a fresh draw at each step.
//!
//! Each thread belongs to a process, which has a clock of its own and can be paused. The scheduler
//! itself goes by *true time*, which starts at zero.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::time::Duration;

use generator::{Generator, Gn};

/// Leaves room to subtract from an `Instant`.
const START: Duration = Duration::from_secs(1000);
/// Heartbeats go on for ever, so a hang shows as time passing.
const MAX_TIME: Duration = Duration::from_secs(600);
const MAX_STEPS: u64 = 20_000_000;
const STACK_WORDS: usize = 64 << 10;

type Coroutine = Generator<'static, (), ()>;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Ready,
    /// On the object at this address, and until this time.
    Blocked(usize, Option<Duration>),
    Dawdling,
}

struct Task {
    name: String,
    process: usize,
    state: State,
    /// It is not run before this, even if it is ready.
    stalled_until: Duration,
    priority: i64,
    /// The step at which a dawdler goes on.
    cue: u64,
    /// Leaked when a run fails, since unwinding it would run drops that block.
    coroutine: Option<ManuallyDrop<Coroutine>>,
    locals: HashMap<usize, Rc<dyn Any>>,
}

struct ProcessState {
    /// How far its clock moves while true time moves by a thousand.
    rate: u32,
    paused_until: Duration,
    /// What happens once its threads have taken so many more steps.
    trap: Option<(u64, Stall)>,
    statics: HashMap<usize, &'static dyn Any>,
}

impl ProcessState {
    fn new(rate: u32) -> ProcessState {
        ProcessState {
            rate,
            paused_until: Duration::ZERO,
            trap: None,
            statics: HashMap::new(),
        }
    }
}

/// Keeps threads from running for a while, wherever they are and whatever locks they have.
#[derive(Clone, Copy, Debug)]
pub enum Stall {
    Process(Duration),
    Thread(Duration),
}

/// Threads with one clock. A thread belongs to the process of the one that started it.
#[derive(Clone, Copy, PartialEq)]
pub struct Process(usize);

#[derive(Default)]
struct World {
    rng: fastrand::Rng,
    processes: Vec<ProcessState>,
    tasks: Vec<Task>,
    running: usize,
    elapsed: Duration,
    steps: u64,
    /// The mean number of steps between demotions.
    calm: u64,
    next_demotion: u64,
    next_cue: u64,
}

std::thread_local! {
    static WORLD: RefCell<World> = RefCell::default();
    static SPARE_STACKS: RefCell<Vec<Coroutine>> = RefCell::default();
}

/// Runs `main` and every thread that it starts. Panics if one panics or never ends.
pub fn run(seed: u64, main: impl FnOnce() + Send + 'static) {
    WORLD.set(World {
        rng: fastrand::Rng::with_seed(seed),
        processes: vec![ProcessState::new(1000)],
        calm: 4 << (seed % 4 * 2),
        ..World::default()
    });
    start("main".into(), Process(0), main);
    while let Some(mut coroutine) = WORLD.with_borrow_mut(World::next) {
        coroutine.resume();
        WORLD.with_borrow_mut(|world| {
            if coroutine.is_done() {
                world.tasks.swap_remove(world.running);
                SPARE_STACKS.with_borrow_mut(|all| all.push(ManuallyDrop::into_inner(coroutine)));
            } else {
                world.tasks[world.running].coroutine = Some(coroutine);
            }
        });
    }
}

impl World {
    fn next(&mut self) -> Option<ManuallyDrop<Coroutine>> {
        assert!(self.steps < MAX_STEPS, "spins: {:?}", self.unfinished());
        loop {
            let (mut ready, mut dawdler) = (None, None);
            let mut alarm = Duration::MAX;
            self.next_cue = u64::MAX;
            for (id, task) in self.tasks.iter_mut().enumerate() {
                let resumes = task
                    .stalled_until
                    .max(self.processes[task.process].paused_until);
                match task.state {
                    _ if resumes > self.elapsed => alarm = alarm.min(resumes),
                    State::Ready => ready = ready.max(Some((task.priority, id))),
                    State::Blocked(_, Some(time)) if time <= self.elapsed => {
                        ready = ready.max(Some((task.priority, id)));
                    }
                    State::Blocked(_, Some(time)) => alarm = alarm.min(time),
                    State::Dawdling if task.cue < self.next_cue => {
                        (self.next_cue, dawdler) = (task.cue, Some(id));
                    }
                    _ => {}
                }
            }
            if let Some(id) = dawdler.filter(|_| ready.is_none() || self.next_cue <= self.steps) {
                self.tasks[id].state = State::Ready;
                self.tasks[id].priority = i64::from(u32::MAX) + self.steps as i64;
            } else if let Some((_, id)) = ready {
                self.running = id;
                self.tasks[id].state = State::Ready;
                return self.tasks[id].coroutine.take();
            } else if self.tasks.is_empty() {
                return None;
            } else {
                assert!(alarm < MAX_TIME, "hangs: {:?}", self.unfinished());
                self.elapsed = alarm;
            }
        }
    }

    fn unfinished(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.tasks.iter().map(|task| &*task.name).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    fn process(&mut self) -> &mut ProcessState {
        &mut self.processes[self.tasks[self.running].process]
    }

    /// Counts a step towards the running process's trap. Returns whether that has sprung.
    fn springs_trap(&mut self) -> bool {
        let Some((steps, stall)) = self.process().trap.take() else {
            return false;
        };
        match stall {
            _ if steps > 0 => self.process().trap = Some((steps - 1, stall)),
            Stall::Process(time) => self.process().paused_until = self.elapsed + time,
            Stall::Thread(time) => self.tasks[self.running].stalled_until = self.elapsed + time,
        }
        steps == 0
    }
}

impl Process {
    /// Its clock moves by `rate` while true time moves by a thousand.
    pub fn new(rate: u32) -> Process {
        WORLD.with_borrow_mut(|world| {
            world.processes.push(ProcessState::new(rate));
            Process(world.processes.len() - 1)
        })
    }

    pub fn current() -> Process {
        WORLD.with_borrow(|world| Process(world.tasks[world.running].process))
    }

    /// From 1, in the order in which they were made. The first thread's has 0.
    pub fn number(self) -> usize {
        self.0
    }

    /// The stall begins once the process's threads have taken so many more steps.
    pub fn set_trap(self, steps: u64, stall: Stall) {
        WORLD.with_borrow_mut(|world| world.processes[self.0].trap = Some((steps, stall)));
    }

    /// Returns whether the trap had yet to spring.
    pub fn clear_trap(self) -> bool {
        WORLD.with_borrow_mut(|world| world.processes[self.0].trap.take().is_some())
    }
}

pub(crate) fn start(name: String, process: Process, body: impl FnOnce() + Send + 'static) {
    let mut coroutine = SPARE_STACKS
        .with_borrow_mut(Vec::pop)
        .unwrap_or_else(|| Gn::new_opt(STACK_WORDS, || ()));
    // A new coroutine must finish before it can take another body.
    while !coroutine.is_done() {
        coroutine.resume();
    }
    coroutine.init_code(body);
    WORLD.with_borrow_mut(|world| {
        world.tasks.push(Task {
            name,
            process: process.0,
            state: State::Ready,
            stalled_until: Duration::ZERO,
            priority: world.rng.u32(..).into(),
            cue: 0,
            coroutine: Some(ManuallyDrop::new(coroutine)),
            locals: HashMap::new(),
        });
    });
}

fn suspend(state: State) {
    WORLD.with_borrow_mut(|world| world.tasks[world.running].state = state);
    #[expect(deprecated, reason = "the scoped form cannot yield from inside a lock")]
    generator::yield_with(());
}

/// A place where another thread may run.
pub fn point() {
    let yields = WORLD.with_borrow_mut(|world| {
        // The library's unit tests run outside any simulation.
        if world.tasks.is_empty() {
            return false;
        }
        world.steps += 1;
        let demoted = world.steps >= world.next_demotion;
        if demoted {
            world.next_demotion = world.steps + world.rng.u64(1..=2 * world.calm);
            world.tasks[world.running].priority = -(world.steps as i64);
        }
        world.springs_trap() || demoted || world.steps >= world.next_cue
    });
    if yields {
        suspend(State::Ready);
    }
}

/// Lets the others take some steps, and then cuts in. No time passes.
///
/// The limit is `steps` times one, two or four, so a scenario need not know exactly how many the
/// library takes.
pub fn dawdle(steps: u64) {
    WORLD.with_borrow_mut(|world| {
        let most = steps << world.rng.u32(..3);
        world.tasks[world.running].cue = world.steps + world.rng.u64(..most);
    });
    suspend(State::Dawdling);
}

/// A number below `count` that the seed decides.
pub fn pick(count: usize) -> usize {
    WORLD.with_borrow_mut(|world| world.rng.usize(..count))
}

pub fn true_time() -> Duration {
    WORLD.with_borrow(|world| world.elapsed)
}

fn rate() -> u32 {
    WORLD.with_borrow(|world| {
        let task = world.tasks.get(world.running);
        task.map_or(1000, |task| world.processes[task.process].rate)
    })
}

/// By the running process's clock.
pub(crate) fn now() -> Duration {
    START + Duration::from_nanos(true_time().as_nanos() as u64 * u64::from(rate()) / 1000)
}

/// When the running process's clock will show `time`.
pub(crate) fn in_true_time(time: Duration) -> Duration {
    let nanos = time.saturating_sub(START).min(2 * MAX_TIME).as_nanos() as u64;
    Duration::from_nanos((nanos * 1000).div_ceil(rate().into()))
}

/// `alarm` is in true time. Even one that has passed costs a nanosecond, so that a loop which polls
/// the clock ends.
pub(crate) fn block<T>(on: &T, alarm: Option<Duration>) {
    let alarm = alarm.map(|time| time.max(true_time() + Duration::from_nanos(1)));
    suspend(State::Blocked(std::ptr::from_ref(on).addr(), alarm));
}

/// Wakes up to `most` of the threads that are blocked on an object.
pub(crate) fn wake<T>(on: &T, most: usize) {
    let address = std::ptr::from_ref(on).addr();
    WORLD.with_borrow_mut(|world| {
        let elapsed = world.elapsed;
        let mut blocked: Vec<_> = (world.tasks.iter_mut())
            .filter(|task| match task.state {
                State::Blocked(on, alarm) => on == address && alarm.is_none_or(|at| at > elapsed),
                _ => false,
            })
            .collect();
        world.rng.shuffle(&mut blocked);
        for task in blocked.into_iter().take(most) {
            task.state = State::Ready;
            // The next point reschedules, in case this thread outranks the running one.
            world.next_cue = 0;
        }
    });
}

/// A `thread_local!` for simulated threads.
pub struct Local<T>(pub fn() -> T);

impl<T: 'static> Local<T> {
    pub fn try_with<R>(&'static self, action: impl FnOnce(&T) -> R) -> Result<R, Rc<dyn Any>> {
        let value = WORLD.with_borrow_mut(|world| {
            let locals = &mut world.tasks[world.running].locals;
            let entry = locals.entry(std::ptr::from_ref(self).addr());
            entry.or_insert_with(|| Rc::new(self.0())).clone()
        });
        Ok(action(&*value.downcast()?))
    }
}

impl<T: Copy + 'static> Local<Cell<T>> {
    pub fn get(&'static self) -> T {
        self.try_with(Cell::get).unwrap()
    }

    pub fn replace(&'static self, value: T) -> T {
        self.try_with(|cell| cell.replace(value)).unwrap()
    }

    pub fn set(&'static self, value: T) {
        self.replace(value);
    }
}

/// A `static` of which each simulated process has its own.
pub struct PerProcess<T>(pub fn() -> T);

impl<T: 'static> std::ops::Deref for PerProcess<T> {
    type Target = T;

    fn deref(&self) -> &T {
        let value = WORLD.with_borrow_mut(|world| {
            let entry = world
                .process()
                .statics
                .entry(std::ptr::from_ref(self).addr());
            *entry.or_insert_with(|| Box::leak(Box::new(self.0())))
        });
        value.downcast_ref().unwrap()
    }
}
