//! The wait-for graph: who is in whose way, by the queues and notes that have been read. No I/O.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::note::{Note, Place, Waiter};
use crate::recipe::queue::name::{self, Entry};

/// By the lock's path.
#[derive(Default)]
pub(super) struct Graph(pub BTreeMap<Arc<str>, Lock>);

#[derive(Default)]
pub(super) struct Lock {
    /// Earliest first.
    pub queue: Vec<Entry>,
    pub notes: Vec<Posted>,
}

/// A note, as it was found.
pub(super) struct Posted {
    pub name: Arc<str>,
    pub czxid: i64,
    pub note: Note,
}

/// A waiter cannot go on until the thread that left a note lets go of the lock at `path`.
#[derive(Clone)]
pub(super) struct Edge<'a> {
    pub path: &'a Arc<str>,
    pub to: &'a Posted,
    /// The contenders of that lock that make it so, for as long as they and the note exist.
    pub nodes: Vec<&'a Arc<str>>,
    /// That thread, or a contender between the two, will give up by itself.
    pub has_deadline: bool,
}

impl Graph {
    pub(super) fn edges<'a>(&'a self, waiter: &Waiter) -> Vec<Edge<'a>> {
        let Some((path, lock)) = self.0.get_key_value(&waiter.path) else {
            return Vec::new();
        };
        let edge = |to: &'a Posted| {
            let (nodes, is_timed) = lock.obstruction(&waiter.place, &to.note)?;
            Some(Edge {
                path,
                to,
                nodes,
                has_deadline: is_timed || to.note.waiter.has_deadline,
            })
        };
        lock.notes.iter().filter_map(edge).collect()
    }

    /// The shortest way from `waiter` back to its own note `last`. For a waiter with a deadline any way
    /// will do. Otherwise it must be a cycle that cannot end by itself, and in which `last` is the youngest.
    ///
    /// A thread with guards of two objects has two notes at one lock. Others go by the first of them, so
    /// a way does not count if it could have ended at one of the waiter's `earlier` notes.
    pub(super) fn cycle<'a>(
        &'a self,
        waiter: &Waiter,
        last: &Posted,
        earlier: &[&Arc<str>],
    ) -> Option<Vec<Edge<'a>>> {
        let counts = |edge: &Edge<'_>| {
            waiter.has_deadline || (!edge.has_deadline && edge.to.czxid <= last.czxid)
        };
        let mut reached = BTreeSet::new();
        let mut ways = VecDeque::from([Vec::<Edge<'a>>::new()]);
        while let Some(way) = ways.pop_front() {
            let from = way.last().map_or(waiter, |edge| &edge.to.note.waiter);
            let edges: Vec<_> = self.edges(from).into_iter().filter(counts).collect();
            if edges.iter().any(|edge| earlier.contains(&&edge.to.name)) {
                continue;
            }
            for edge in edges {
                if !reached.insert(&edge.to.name) {
                    continue;
                }
                let is_closed = edge.to.name == last.name;
                let longer = [&way[..], &[edge]].concat();
                if is_closed {
                    return Some(longer);
                }
                ways.push_back(longer);
            }
        }
        None
    }
}

impl Lock {
    /// If the thread that left `note` is in the way of one at `place`: the contenders that make it so,
    /// and whether one between the two has a deadline.
    fn obstruction(&self, place: &Place, note: &Note) -> Option<(Vec<&Arc<str>>, bool)> {
        let find = |name: &Arc<str>| self.queue.iter().find(|it| it.name == *name);
        let holder = || find(&note.holder).filter(|_| !note.has_limit);
        let (me, holder) = match place {
            Place::Line(object) | Place::Object(object) if *object == note.object => {
                return Some((Vec::new(), false));
            }
            Place::Object(_) => return None,
            Place::Line(_) => return Some((vec![&holder()?.name], false)),
            Place::Node(name) => (find(name)?, holder()?),
        };
        if me.rank <= holder.rank {
            return None;
        }
        if me.role.conflicts_with(holder.role) {
            return Some((vec![&me.name, &holder.name], false));
        }
        // Both read, but a writer may be waiting between them. Only one of ours says whether it will stay.
        let is_between = |it: &&Entry| {
            (holder.rank + 1..me.rank).contains(&it.rank) && me.role.conflicts_with(it.role)
        };
        let writers = self.queue.iter().filter(is_between);
        let (writer, has_deadline) = writers
            .filter_map(|it| Some((it, name::terms(&it.name)?.has_deadline)))
            .min_by_key(|&(_, has_deadline)| has_deadline)?;
        Some((vec![&me.name, &writer.name, &holder.name], has_deadline))
    }
}
