//! Tells which element of one array is which element of another. Elements have no names, and a
//! position proves nothing once something was inserted or removed, so their content has to decide.

use std::collections::{HashMap, HashSet};

use super::tree::{Node, hash};

/// What became of an element of the old array.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    /// It is at this index of the new array, perhaps edited.
    At(usize),
    /// Nothing in the new array points to it.
    Unmatched,
    /// It is one of several equal elements, and their number has changed.
    Duplicate,
    /// Its fields point to several elements, or several elements' fields point to the same one.
    Contested,
}

impl Fate {
    pub fn at(self) -> Option<usize> {
        match self {
            Fate::At(index) => Some(index),
            _ => None,
        }
    }
}

/// The fate of each element of `old`.
///
/// Equal elements are paired first. Two of the others are the same element, edited, if they share a
/// value that no other element has in that field, as an id would be.
pub(super) fn pair(old: &[Node], new: &[Node]) -> Vec<Fate> {
    let mut fates = vec![Fate::Unmatched; old.len()];
    let mut taken = vec![false; new.len()];
    let equals = by_digest(new);
    for (digest, olds) in by_digest(old) {
        let Some(news) = equals.get(&digest) else {
            continue;
        };
        news.iter().for_each(|&to| taken[to] = true);
        for (nth, &from) in olds.iter().enumerate() {
            fates[from] = if olds.len() == news.len() {
                Fate::At(news[nth])
            } else {
                Fate::Duplicate
            };
        }
    }
    if !fates.contains(&Fate::Unmatched) {
        return fates;
    }

    let new_owners = sole_owners(new);
    let claims: HashSet<(usize, usize)> = sole_owners(old)
        .into_iter()
        .filter_map(|(leaf, from)| Some((from?, (*new_owners.get(&leaf)?)?)))
        .filter(|&(from, to)| fates[from] == Fate::Unmatched && !taken[to])
        .collect();
    let (mut claims_by, mut claims_on) = (vec![0; old.len()], vec![0; new.len()]);
    for &(from, to) in &claims {
        claims_by[from] += 1;
        claims_on[to] += 1;
    }
    for (from, to) in claims {
        fates[from] = match (claims_by[from], claims_on[to]) {
            (1, 1) => Fate::At(to),
            _ => Fate::Contested,
        };
    }
    fates
}

/// The indices of each set of equal elements.
pub(super) fn by_digest(elements: &[Node]) -> HashMap<u64, Vec<usize>> {
    let mut groups: HashMap<u64, Vec<usize>> = HashMap::new();
    for (index, element) in elements.iter().enumerate() {
        groups.entry(element.digest).or_default().push(index);
    }
    groups
}

/// For each of the elements' [`leaves`], the index of the element that has it, unless several do.
pub(super) fn sole_owners(elements: &[Node]) -> HashMap<u64, Option<usize>> {
    let mut owners = HashMap::new();
    for (index, element) in elements.iter().enumerate() {
        for leaf in leaves(element) {
            let owner = owners.entry(leaf).or_insert(Some(index));
            *owner = owner.filter(|&first| first == index);
        }
    }
    owners
}

/// A hash for each number, string and so on in a node, of its text and the keys that lead to it.
pub(super) fn leaves(node: &Node) -> Vec<u64> {
    let mut found = Vec::new();
    let mut pending = vec![(0, node)];
    while let Some((route, node)) = pending.pop() {
        if !node.is_object() && !node.is_array() {
            found.push(hash((route, node.digest)));
        }
        pending.extend(
            node.members
                .iter()
                .map(|m| (hash((route, &m.key)), &m.value)),
        );
        pending.extend(node.elements.iter().map(|element| (route, element)));
    }
    found
}
