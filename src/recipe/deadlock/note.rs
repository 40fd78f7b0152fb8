//! What a waiting thread leaves at a lock that it holds. docs/format.md has the layout.

use std::fmt;
use std::sync::Arc;

use crate::path::LockPath;
use crate::recipe::queue::name::{self, Role};

/// The most characters of a process's or a thread's name that a note carries.
const MAX_NAME: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub(in crate::recipe) struct Note {
    /// The name of the node by which the thread holds this lock, or did until it lost it.
    pub holder: Arc<str>,
    /// The lock object that its guard is of.
    pub object: Arc<str>,
    /// That node will go without the thread's help.
    pub has_limit: bool,
    pub waiter: Waiter,
}

/// A thread, and what it waits for.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::recipe) struct Waiter {
    /// With the chroot.
    pub path: Arc<str>,
    pub place: Place,
    pub has_deadline: bool,
    pub process: Arc<str>,
    pub thread: Arc<str>,
}

/// Where at a lock a thread waits.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Place {
    /// In the queue, with the node of this name.
    Node(Arc<str>),
    /// For a turn in the batch of this lock object, which needs the lock too.
    Line(Arc<str>),
    /// For a guard of this lock object that has lost the lock, and still has the value.
    Object(Arc<str>),
}

impl Note {
    pub(in crate::recipe) fn is_name(name: &str) -> bool {
        matches!(name::parse(name), Some((Role::Note, _)))
    }

    pub(super) fn encode(&self) -> Arc<[u8]> {
        let waiter = &self.waiter;
        let (kind, place) = match &waiter.place {
            Place::Node(name) => ("node", name),
            Place::Line(object) => ("line", object),
            Place::Object(object) => ("behind", object),
        };
        let lines = [
            format!("holder={}", self.holder),
            format!("object={}", self.object),
            format!("limit={}", self.has_limit),
            format!("path={}", waiter.path),
            format!("{kind}={place}"),
            format!("deadline={}", waiter.has_deadline),
            format!("process={}", one_line(&waiter.process)),
            format!("thread={}", one_line(&waiter.thread)),
        ];
        lines.join("\n").as_bytes().into()
    }

    /// `None` for anything that is not a whole note. Unknown lines are ignored.
    pub(in crate::recipe) fn decode(data: &[u8]) -> Option<Note> {
        let text = str::from_utf8(data).ok()?;
        let field = |key: &str| {
            let mut lines = text.lines().filter_map(|line| line.split_once('='));
            lines
                .find(|line| line.0 == key)
                .map(|line| Arc::<str>::from(line.1))
        };
        let place = field("node")
            .map(Place::Node)
            .or_else(|| field("line").map(Place::Line))
            .or_else(|| field("behind").map(Place::Object))?;
        Some(Note {
            holder: field("holder")?,
            object: field("object")?,
            has_limit: field("limit")?.parse().ok()?,
            waiter: Waiter {
                path: LockPath::new("", &field("path")?).ok()?.full().clone(),
                place,
                has_deadline: field("deadline")?.parse().ok()?,
                process: one_line(&field("process")?).into(),
                thread: one_line(&field("thread")?).into(),
            },
        })
    }
}

fn one_line(name: &str) -> String {
    let plain = |c: char| if c.is_control() { ' ' } else { c };
    name.chars().take(MAX_NAME).map(plain).collect()
}

/// Who it is.
impl fmt::Display for Waiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "thread {:?} of {:?}", self.thread, self.process)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn note(place: Place, thread: &str) -> Note {
        Note {
            holder: "_c_x-lock-0000000001".into(),
            object: "object".into(),
            has_limit: true,
            waiter: Waiter {
                path: "/app/zoë=1".into(),
                place,
                has_deadline: false,
                process: "billing".into(),
                thread: thread.into(),
            },
        }
    }

    #[test]
    fn a_note_reads_back_whatever_its_thread_is_called() {
        for place in [Place::Node, Place::Line, Place::Object].map(|it| it("x".into())) {
            let data = note(place.clone(), "a\nnode=y").encode();
            assert_eq!(Note::decode(&data), Some(note(place, "a node=y")));
        }
    }

    #[test]
    fn a_later_release_may_add_lines_and_anything_else_is_no_note() {
        let note = note(Place::Node("x".into()), "main");
        let text = String::from_utf8(note.encode().to_vec()).unwrap();
        assert_eq!(
            Note::decode(format!("new=1\n{text}").as_bytes()),
            Some(note)
        );
        for other in ["", "__REVOKE__", &text.replace("/app/", "/app//")] {
            assert_eq!(Note::decode(other.as_bytes()), None);
        }
    }
}
