//! Finds the stored fields that a type ignores.
//!
//! A field that is stored, and that the type does not write back, is a suspect. It may be unknown.
//! It may also be read under an alias, or read and then skipped. Two tests tell these apart:
//!
//! 1. `serde_ignored` reports what the type skips as it reads. But serde copies the input of a
//!    flattened struct, and of an untagged or internally tagged enum, into a buffer first, and what
//!    the type skips in that buffer is not reported.
//! 2. So the other suspects are probed. Their values are replaced by nonsense, and if the type
//!    decodes to the same outline as before, it cannot have read them.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_ignored::Path;

use super::pairing;
use super::tree::{Member, Node, hash, hash_unordered};
use super::{MAX_QUOTED, outline_as, printable};

/// Only a type that takes any JSON accepts this, and then it shows in the outline.
const NONSENSE: &str = r#"[{"probe":[]},[[0]],"",0.5,true]"#;
/// Each probe decodes the whole value, so a large value gets fewer of them.
const PROBED_BYTES: usize = 4_000_000;
const MIN_PROBES: usize = 32;
const MAX_PROBES: usize = 512;
/// With more new keys than this in an object, it is not worth searching them for a renamed field.
const MAX_RENAMED: usize = 64;

/// A stored field that the type does not write back.
#[derive(Clone)]
pub(super) struct Field<'a> {
    pub member: &'a Member<'a>,
    /// The object around it in the type's own encoding, if that can be told.
    pub home: Option<&'a Node<'a>>,
    pub evidence: Evidence,
    /// The path of the object around it.
    route: Rc<str>,
    /// The same for fields with one key, one depth and the same keys beside them. Those are
    /// nearly always one field of one struct, met many times.
    class: u64,
    /// Where to go on searching if the type turns out to read it.
    inside: Position<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Evidence {
    /// `serde_ignored` reported it.
    Reported,
    /// It passed a probe, so it lies in buffered input.
    Probed,
    /// The probes ran out before its turn.
    Untested,
    /// The probes ran out, and the type reads some fields of its class. It is taken for one of those.
    ProbablyRead,
}

impl Field<'_> {
    pub fn name(&self) -> String {
        printable(join(&self.route, &self.member.key))
    }
}

/// One place in the stored value, in the type's encoding of it, and in `serde_ignored`'s report.
#[derive(Clone, Copy)]
struct Position<'a> {
    stored: &'a Node<'a>,
    encoded: Option<&'a Node<'a>>,
    /// A key of the [`Report`].
    reported: u64,
    depth: usize,
}

/// The fields of `stored` that `T` ignores, in their stored order. `encoded` is what `T` made of it.
pub(super) fn find<'a, T: Serialize + DeserializeOwned>(
    stored: &'a Node<'a>,
    encoded: &'a Node<'a>,
) -> Vec<Field<'a>> {
    if stored.digest == encoded.digest {
        return Vec::new();
    }
    let report = Report::of::<T>(stored.text);
    let mut prober = Prober {
        stored,
        expected: None,
        outline_as: outline_as::<T>,
        probes_left: (PROBED_BYTES / stored.text.len()).clamp(MIN_PROBES, MAX_PROBES),
    };
    let root = Position {
        stored,
        encoded: Some(encoded),
        reported: Report::ROOT,
        depth: 0,
    };
    let (mut unknown, mut suspects) = (Vec::new(), Vec::new());
    collect(root, "", &report, &mut suspects);
    while !suspects.is_empty() {
        let (reported, unreported): (Vec<_>, Vec<_>) = suspects
            .drain(..)
            .partition(|field| field.evidence == Evidence::Reported);
        unknown.extend(reported);
        // A field that is read under another name can have unknown fields inside it.
        for read in prober.sift(unreported, &mut unknown) {
            let route = join(&read.route, &read.member.key);
            collect(read.inside, &route, &report, &mut suspects);
        }
    }
    unknown.sort_by_key(|field| field.member.value.start);
    unknown
}

/// Adds the suspects at and below a position, but not those inside other suspects.
fn collect<'a>(at: Position<'a>, route: &str, report: &Report, suspects: &mut Vec<Field<'a>>) {
    if at.encoded.is_some_and(|e| e.digest == at.stored.digest) {
        return;
    }
    if at.stored.is_object() {
        collect_members(at, route.into(), report, suspects);
    } else if at.stored.is_array() {
        let route = format!("{route}[]");
        let stored = &at.stored.elements;
        let encoded = at.encoded.map_or(&[][..], |array| &array.elements);
        for (index, encoded) in counterparts(stored, encoded).into_iter().enumerate() {
            let element = Position {
                stored: &stored[index],
                encoded,
                reported: hash((at.reported, index)),
                depth: at.depth + 1,
            };
            collect(element, &route, report, suspects);
        }
    }
}

fn collect_members<'a>(
    at: Position<'a>,
    route: Rc<str>,
    report: &Report,
    suspects: &mut Vec<Field<'a>>,
) {
    let home = at.encoded.filter(|node| node.is_object());
    let written = home.map(Node::by_key).unwrap_or_default();
    let stored = at.stored.by_key();
    let new_keys: Vec<&Node> = written
        .iter()
        .filter_map(|(key, value)| (!stored.contains_key(key)).then_some(*value))
        .collect();
    let neighbours = hash_unordered(at.depth, written.keys().map(hash));
    for member in &at.stored.members {
        let reported = hash((at.reported, &member.key));
        // The report's paths leave out the name of an enum's variant, which is an object's only key.
        let is_variant = stored.len() == 1 && !report.0.contains_key(&reported);
        let mut inside = Position {
            stored: &member.value,
            encoded: written.get(member.key.as_str()).copied(),
            reported: if is_variant { at.reported } else { reported },
            depth: at.depth + 1,
        };
        if inside.encoded.is_some() {
            collect(inside, &join(&route, &member.key), report, suspects);
            continue;
        }
        inside.encoded = renamed(&member.value, &new_keys);
        suspects.push(Field {
            member,
            home,
            evidence: match report.0.get(&reported) {
                Some(true) => Evidence::Reported,
                _ => Evidence::Untested,
            },
            route: route.clone(),
            class: hash((neighbours, &member.key)),
            inside,
        });
    }
}

/// The one value under a new key that the stored value could have become.
fn renamed<'a>(stored: &Node, new_keys: &[&'a Node<'a>]) -> Option<&'a Node<'a>> {
    if new_keys.len() > MAX_RENAMED {
        return None;
    }
    let mut alike = new_keys.iter().filter(|new| agree(stored, new));
    alike.next().copied().filter(|_| alike.next().is_none())
}

/// What each stored element became. A list keeps its order as it is read, but a set does not.
fn counterparts<'a>(stored: &[Node], encoded: &'a [Node<'a>]) -> Vec<Option<&'a Node<'a>>> {
    let in_order = || stored.iter().zip(encoded).all(|(s, e)| agree(s, e));
    if stored.len() == encoded.len() && (stored.len() == 1 || in_order()) {
        return encoded.iter().map(Some).collect();
    }
    let fates = pairing::pair(stored, encoded).into_iter();
    fates.map(|fate| Some(&encoded[fate.at()?])).collect()
}

/// Whether the two are equal, apart from fields that only one of them has.
fn agree(stored: &Node, encoded: &Node) -> bool {
    if stored.digest == encoded.digest {
        true
    } else if stored.is_object() && encoded.is_object() {
        let written = encoded.by_key();
        let mut shared = stored
            .members
            .iter()
            .filter_map(|m| Some((&m.value, *written.get(m.key.as_str())?)))
            .peekable();
        (written.is_empty() || shared.peek().is_some()) && shared.all(|(s, e)| agree(s, e))
    } else if stored.is_array() && encoded.is_array() {
        let (stored, encoded) = (&stored.elements, &encoded.elements);
        let as_set = |all: &[Node]| hash_unordered((), all.iter().map(|node| node.digest));
        stored.len() == encoded.len()
            && (as_set(stored) == as_set(encoded)
                || stored.iter().zip(encoded).all(|(s, e)| agree(s, e)))
    } else {
        false
    }
}

/// A path for messages. It stops growing once it is longer than a message would quote.
fn join(route: &str, key: &str) -> String {
    let dot = if route.is_empty() { "" } else { "." };
    let characters = route.chars().chain(dot.chars()).chain(key.chars());
    characters.take(MAX_QUOTED + 1).collect()
}

/// The hashes of the paths that `serde_ignored` reported (true), and of those above them (false).
struct Report(HashMap<u64, bool>);

impl Report {
    const ROOT: u64 = 0;

    fn of<T: DeserializeOwned>(json: &str) -> Report {
        let mut report = Report(HashMap::new());
        let mut input = serde_json::Deserializer::from_str(json);
        // The caller has decoded this text already. If it fails now, the probes decide instead.
        let _: Result<T, _> = serde_ignored::deserialize(&mut input, |path| {
            let ignored = report.add(&path);
            report.0.insert(ignored, true);
        });
        report
    }

    fn add(&mut self, path: &Path) -> u64 {
        let key = match path {
            Path::Root => Report::ROOT,
            Path::Seq { parent, index } => hash((self.add(parent), index)),
            Path::Map { parent, key } => hash((self.add(parent), key)),
            Path::Some { parent }
            | Path::NewtypeStruct { parent }
            | Path::NewtypeVariant { parent } => self.add(parent),
        };
        self.0.entry(key).or_insert(false);
        key
    }
}

struct Prober<'a> {
    stored: &'a Node<'a>,
    /// The outline of what the type makes of `stored`, once a probe has needed it.
    expected: Option<Option<u64>>,
    outline_as: fn(&[u8]) -> Option<u64>,
    probes_left: usize,
}

impl<'a> Prober<'a> {
    /// Moves the suspects that the type ignores to `unknown`, and returns those that it reads.
    ///
    /// All are probed at once, and a group that fails is halved: between classes first, and then
    /// within one, where two variants of an enum may treat one key differently. A thousand elements
    /// with an alias would fail a thousand times, so that second part gets only half the probes.
    fn sift(
        &mut self,
        mut suspects: Vec<Field<'a>>,
        unknown: &mut Vec<Field<'a>>,
    ) -> Vec<Field<'a>> {
        suspects.sort_by_key(|field| field.class);
        let reserve = self.probes_left / 2;
        let mut read = Vec::new();
        // Each group comes with whether it is part of a single class that has failed.
        let mut groups = VecDeque::from([(suspects, false)]);
        while let Some((mut group, class_failed)) = groups.pop_front() {
            if group.is_empty() || class_failed && self.probes_left <= reserve {
                for field in &mut group {
                    field.evidence = Evidence::ProbablyRead;
                }
                unknown.extend(group.iter().cloned());
                read.append(&mut group);
            } else if self.probes_left == 0 {
                unknown.append(&mut group);
            } else if self.ignores(&group) {
                group
                    .iter_mut()
                    .for_each(|field| field.evidence = Evidence::Probed);
                unknown.append(&mut group);
            } else if group.len() == 1 {
                read.append(&mut group);
            } else {
                let borders: Vec<usize> = (1..group.len())
                    .filter(|&index| group[index - 1].class != group[index].class)
                    .collect();
                if let Some(&border) = borders.get(borders.len() / 2) {
                    groups.push_front((group.split_off(border), false));
                    groups.push_front((group, false));
                } else {
                    groups.push_back((group.split_off(group.len() / 2), true));
                    groups.push_back((group, true));
                }
            }
        }
        read
    }

    fn ignores(&mut self, fields: &[Field]) -> bool {
        self.probes_left -= 1;
        let edits = fields.iter().map(|f| (f.member.value.span(), NONSENSE));
        let probe = self.stored.splice(edits.collect());
        let (outline_as, stored) = (self.outline_as, self.stored.text.as_bytes());
        let expected = *self.expected.get_or_insert_with(|| outline_as(stored));
        expected.is_some() && outline_as(probe.as_bytes()) == expected
    }
}
