//! Finds the objects that may have moved, or been exchanged for others.
//!
//! What stands in an object's place after a change is taken for that object, edited. The sign
//! against it is a value that only one object had, and that has passed to another place. Counters
//! do that by chance, so the sign counts only if the two places' objects look at least as much like
//! one object as the two in the same place do.

use std::collections::{HashMap, HashSet};

use super::pairing::leaves;
use super::tree::{Node, hash, hash_unordered};

/// The new object in the place of each old one, by where the old one starts.
pub(super) type Successors<'a> = HashMap<usize, &'a Node<'a>>;

/// How many objects are compared for one value. A value that many have gained tells little, and
/// comparing them all would take quadratic time.
const MAX_COMPARED: usize = 8;

/// The objects of `before` that may be elsewhere in `after`, or whose successor may be another.
pub(super) fn suspects<'a>(
    before: &'a Node<'a>,
    after: &'a Node<'a>,
    successors: &Successors<'a>,
) -> Vec<&'a Node<'a>> {
    let old_objects = before.objects();
    let holders = holders(old_objects.iter().map(|&(old, _)| old));
    let (mut olds, mut predecessors) = (Vec::new(), HashMap::new());
    for (node, parent) in old_objects {
        let successor = successors.get(&node.start).copied();
        predecessors.extend(successor.map(|new| (new.start, node)));
        let Some(mut old) = Changed::new(node, successor) else {
            continue;
        };
        // An object may stand in two places, and its values are still its own. But a part that goes
        // with its parent, such as default settings, is not to be sought in every equal part.
        let goes_with_parent = parent.is_some_and(|it| !successors.contains_key(&it.start));
        let shape = shape(node);
        old.differences
            .retain(|&value| match holders[&(shape, value)] {
                Holders::One(_) => true,
                Holders::Copies(_) => !goes_with_parent,
                Holders::Several => false,
            });
        olds.push(old);
    }
    let changed =
        |(new, _): (&'a Node, _)| Changed::new(new, predecessors.get(&new.start).copied());
    let news = Vec::from_iter(after.objects().into_iter().filter_map(changed));

    let (lost, gained) = (by_difference(&olds), by_difference(&news));
    let left = olds.iter().filter(|old| old.has_rival_in(&gained));
    let came = news
        .iter()
        .filter(|new| new.has_other_id || new.has_rival_in(&lost));
    let replaced = came.filter_map(|new| new.counterpart);
    left.map(|old| old.node).chain(replaced).collect()
}

/// The objects that have some value, by their digest.
#[derive(Clone, Copy)]
enum Holders {
    One(u64),
    Copies(u64),
    Several,
}

/// Who has each value, among the objects of each [`shape`].
fn holders<'a>(objects: impl Iterator<Item = &'a Node<'a>>) -> HashMap<(u64, u64), Holders> {
    let mut all = HashMap::new();
    for object in objects {
        let shape = shape(object);
        for value in values(object) {
            let holders = match all.get(&(shape, value)) {
                None => Holders::One(object.digest),
                Some(&(Holders::One(it) | Holders::Copies(it))) if it == object.digest => {
                    Holders::Copies(it)
                }
                Some(_) => Holders::Several,
            };
            all.insert((shape, value), holders);
        }
    }
    all
}

/// An object that was edited, removed or added.
struct Changed<'a> {
    node: &'a Node<'a>,
    /// What is in the same place on the other side of the change.
    counterpart: Option<&'a Node<'a>>,
    values: HashSet<u64>,
    /// The values that the counterpart lacks.
    differences: Vec<u64>,
    /// How many values another object must share with this one to rival the counterpart.
    likeness: Option<usize>,
    /// The counterpart has another `id`, and differs in more than that.
    has_other_id: bool,
}

impl<'a> Changed<'a> {
    fn new(node: &'a Node<'a>, counterpart: Option<&'a Node<'a>>) -> Option<Changed<'a>> {
        if counterpart.is_some_and(|other| other.digest == node.digest) {
            return None;
        }
        let (own, others) = (values(node), counterpart.map(values).unwrap_or_default());
        let differences = Vec::from_iter(own.difference(&others).copied());
        let ids = id(node).zip(counterpart.and_then(id));
        let likeness = match ids {
            // Only an exact copy rivals an object with the same id.
            Some((one, other)) if one == other => own.len(),
            _ => own.len() - differences.len(),
        };
        let differs_beyond_id = |other: &Node| digest_without_id(node) != digest_without_id(other);
        Some(Changed {
            node,
            counterpart,
            values: own,
            differences,
            likeness: counterpart.map(|_| likeness),
            has_other_id: ids.is_some_and(|(one, other)| one != other)
                && counterpart.is_some_and(differs_beyond_id),
        })
    }

    /// Whether an object in another place, across the change, could be this one.
    fn has_rival_in(&self, others: &HashMap<u64, Vec<&Changed>>) -> bool {
        let mut compared = HashSet::new();
        let holders = self
            .differences
            .iter()
            .filter_map(|value| others.get(value));
        let mut rivals = holders.flat_map(|holders| holders.iter().take(MAX_COMPARED));
        rivals.any(|rival| compared.insert(rival.node.start) && self.could_be(rival))
    }

    fn could_be(&self, rival: &Changed) -> bool {
        let most_keys = self.node.members.len().max(rival.node.members.len());
        let shared = self.values.intersection(&rival.values).count();
        shared >= self.likeness.or(rival.likeness).unwrap_or(0)
            && (most_keys == 0 || 2 * self.node.keys_shared_with(rival.node) > most_keys)
    }
}

fn by_difference<'c, 'a>(objects: &'c [Changed<'a>]) -> HashMap<u64, Vec<&'c Changed<'a>>> {
    let mut index: HashMap<u64, Vec<_>> = HashMap::new();
    for object in objects {
        for &value in &object.differences {
            index.entry(value).or_default().push(object);
        }
    }
    index
}

/// An object's leaves, and its digest: the whole may be unique where none of its leaves is.
fn values(object: &Node) -> HashSet<u64> {
    leaves(object).into_iter().chain([object.digest]).collect()
}

/// The same for objects with the same keys. An order and a user can both have the id 1.
fn shape(object: &Node) -> u64 {
    hash_unordered((), object.members.iter().map(|member| hash(&member.key)))
}

fn id(object: &Node) -> Option<u64> {
    let member = object.members.iter().find(|member| member.key == "id")?;
    Some(member.value.digest)
}

fn digest_without_id(object: &Node) -> u64 {
    let others = object.members.iter().filter(|member| member.key != "id");
    hash_unordered((), others.map(|it| hash((&it.key, it.value.digest))))
}
