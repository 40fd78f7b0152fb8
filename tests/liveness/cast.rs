//! Threads that take locks and then wait for each other, on a real server or in memory.

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use zklock::{Cancel, Client, Error, ErrorKind, Result, Wait};

use crate::common::{eventually, server, unique_path};
use crate::stage::{connect, each};
use crate::support::await_nodes;

/// A tenth of this passes between the end of a `max_hold` and the next holder.
pub const SESSION: Duration = Duration::from_secs(20);
/// Covers several of a waiter's looks for a cycle, from when its note appears.
pub const SEVERAL_LOOKS: Duration = Duration::from_secs(2);

pub enum Site {
    Server,
    Memory(Client),
}

impl Site {
    /// A session of its own.
    pub fn client(&self) -> Client {
        match self {
            Site::Server => connect(server().address(), SESSION),
            Site::Memory(first) => first.new_session().unwrap(),
        }
    }

    /// Waits until no contender is left at these paths, nor on a server any note.
    pub fn await_empty(&self, paths: &[&str]) {
        for path in paths {
            match self {
                Site::Server => await_nodes(path, 0),
                Site::Memory(client) => await_contenders(client, path, 0),
            }
        }
    }
}

/// Runs `test` on a real server and in memory, at once.
pub fn on_each_site(test: impl Fn(&Site) + Clone + Send + 'static) {
    each(["server", "memory"], move |name| match name {
        "server" => test(&Site::Server),
        _ => test(&Site::Memory(Client::in_memory())),
    });
}

/// Fresh paths, in ascending order.
pub fn paths<const N: usize>() -> [String; N] {
    std::array::from_fn(|_| unique_path("live"))
}

#[track_caller]
pub fn await_contenders(client: &Client, path: &str, count: usize) {
    eventually(&format!("{count} contenders at {path}"), || {
        client.contenders(path).unwrap().len() == count
    });
}

/// Waits until a holder of `held` shows that it waits for `wanted`.
#[track_caller]
pub fn await_note(client: &Client, held: &str, wanted: &str) {
    eventually(&format!("a holder of {held} waits for {wanted}"), || {
        let contenders = client.contenders(held).unwrap();
        let mut wishes = contenders.iter().map(|it| it.waits_for.as_deref());
        wishes.any(|it| it == Some(wanted))
    });
}

pub struct Cue {
    barrier: Barrier,
    cancel: Cancel,
}

impl Cue {
    /// Waits until every member has called this. Returns the terms for its next wait: no deadline.
    pub fn all_hold(&self) -> Wait {
        self.barrier.wait();
        Wait::forever().cancel_on(&self.cancel)
    }
}

pub type Member<'a> = &'a (dyn Fn(&Cue) -> Result<()> + Sync);

/// Runs the members on threads called `member-0` and so on, and `meanwhile` on this one.
pub fn play(members: &[Member<'_>], meanwhile: impl FnOnce(&Cancel)) -> Vec<Result<()>> {
    /// A test that fails must not leave its members waiting.
    struct Curtain<'a>(&'a Cancel);
    impl Drop for Curtain<'_> {
        fn drop(&mut self) {
            self.0.cancel();
        }
    }

    let cue = &Cue {
        barrier: Barrier::new(members.len()),
        cancel: Cancel::new(),
    };
    thread::scope(|scope| {
        let _curtain = Curtain(&cue.cancel);
        let mut threads = Vec::new();
        for (index, member) in members.iter().enumerate() {
            let builder = thread::Builder::new().name(format!("member-{index}"));
            threads.push(builder.spawn_scoped(scope, move || member(cue)).unwrap());
        }
        meanwhile(&cue.cancel);
        eventually("every member ends", || {
            threads.iter().all(|it| it.is_finished())
        });
        threads.into_iter().map(|it| it.join().unwrap()).collect()
    })
}

/// Exactly one member fails, with `Deadlock`, and the others finish. Returns that error.
#[track_caller]
pub fn one_victim(members: &[Member<'_>]) -> Error {
    let outcomes = play(members, |_| ());
    let mut errors = Vec::from_iter(outcomes.into_iter().filter_map(Result::err));
    assert_eq!(errors.len(), 1, "{errors:?}");
    assert_eq!(errors[0].kind(), ErrorKind::Deadlock, "{errors:?}");
    errors.remove(0)
}

/// The members block each other, and are still waiting some time after `settle` has returned.
#[track_caller]
pub fn no_victim(members: &[Member<'_>], settle: impl FnOnce()) {
    let outcomes = play(members, |cancel| {
        settle();
        thread::sleep(SEVERAL_LOOKS);
        cancel.cancel();
    });
    let errors = Vec::from_iter(outcomes.into_iter().filter_map(Result::err));
    assert!(!errors.is_empty(), "nobody was blocked");
    let is_cancelled = |it: &Error| it.kind() == ErrorKind::Cancelled;
    assert!(errors.iter().all(is_cancelled), "{errors:?}");
}

#[track_caller]
pub fn assert_names(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    for word in words {
        assert!(text.contains(word), "no {word:?} in: {text}");
    }
}
