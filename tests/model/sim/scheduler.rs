//! Runs one thread at a time: the one with the highest priority that is not blocked.
//!
//! Priorities are random, and now and then the running thread drops below all the others. It then
//! stalls for as long as they have work, which finds far more races than a fresh draw at each step.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::time::Duration;

use generator::{Generator, Gn};

/// Leaves room to subtract from an `Instant`.
const START: Duration = Duration::from_secs(1000);
/// Heartbeats go on for ever, so a hang shows as time passing.
const MAX_TIME: Duration = Duration::from_secs(200);
const MAX_STEPS: u64 = 2_000_000;
const STACK_WORDS: usize = 64 << 10;

type Coroutine = Generator<'static, (), ()>;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Ready,
    /// On the object at this address, and until this time.
    Blocked(usize, Option<Duration>),
    Dawdling,
    Done,
}

struct Task {
    name: String,
    state: State,
    priority: i64,
    /// The step at which a dawdler goes on.
    cue: u64,
    /// Leaked when a run fails, since unwinding it would run drops that block.
    coroutine: Option<ManuallyDrop<Coroutine>>,
    locals: HashMap<usize, Rc<dyn Any>>,
}

#[derive(Default)]
struct World {
    rng: fastrand::Rng,
    tasks: Vec<Task>,
    running: usize,
    elapsed: Duration,
    steps: u64,
    /// The mean number of steps between demotions.
    calm: u64,
    next_demotion: u64,
    next_cue: u64,
}

thread_local! {
    static WORLD: RefCell<World> = RefCell::default();
    static SPARE_STACKS: RefCell<Vec<Coroutine>> = RefCell::default();
}

/// Runs `main` and every thread that it starts. Panics if one panics or never ends.
pub fn run(seed: u64, main: impl FnOnce() + Send + 'static) {
    WORLD.set(World {
        rng: fastrand::Rng::with_seed(seed),
        calm: 4 << (seed % 4 * 2),
        ..World::default()
    });
    start("main".into(), main);
    while let Some(mut coroutine) = WORLD.with_borrow_mut(World::next) {
        coroutine.resume();
        WORLD.with_borrow_mut(|world| {
            let task = &mut world.tasks[world.running];
            if coroutine.is_done() {
                task.state = State::Done;
                SPARE_STACKS.with_borrow_mut(|all| all.push(ManuallyDrop::into_inner(coroutine)));
            } else {
                task.coroutine = Some(coroutine);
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
                match task.state {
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
            } else if self.unfinished().is_empty() {
                return None;
            } else {
                assert!(alarm < MAX_TIME, "hangs: {:?}", self.unfinished());
                self.elapsed = alarm;
            }
        }
    }

    fn unfinished(&self) -> Vec<&str> {
        let tasks = self.tasks.iter().filter(|task| task.state != State::Done);
        let mut names: Vec<_> = tasks.map(|task| &*task.name).collect();
        names.dedup();
        names
    }
}

pub(crate) fn start(name: String, body: impl FnOnce() + Send + 'static) {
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
            state: State::Ready,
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
        world.steps += 1;
        let demoted = world.steps >= world.next_demotion;
        if demoted {
            world.next_demotion = world.steps + world.rng.u64(1..=2 * world.calm);
            world.tasks[world.running].priority = -(world.steps as i64);
        }
        demoted || world.steps >= world.next_cue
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

pub(crate) fn now() -> Duration {
    START + WORLD.with_borrow(|world| world.elapsed)
}

/// Even a deadline that has passed costs a nanosecond, so that a loop which polls the clock ends.
pub(crate) fn block<T>(on: &T, deadline: Option<Duration>) {
    let alarm = deadline.map(|time| time.max(now() + Duration::from_nanos(1)) - START);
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
