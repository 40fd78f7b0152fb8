//! Puts unknown fields into a changed value, by following each object from the type's encoding
//! before the change to its encoding after it. A field goes when its object does. Where it is not
//! clear what became of an object, the answer is a refusal and never a guess.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use super::pairing::{self, Fate};
use super::tree::{Node, hash, hash_unordered};
use super::unknown::{Evidence, Field};

/// A field that cannot be placed, and why.
pub(super) type Doubt<'a> = (&'a Field<'a>, &'static str);

const UNTESTED: &str = "too many fields are read and not written back to tell whether this one is";
const HOMELESS: &str = "this type does not write back the object around it as it was stored";
const NEW_VARIANT: &str = "the enum around it seems to have changed its variant";
const NAME_TAKEN: &str = "the new value has a field of the same name";
const REORDERED: &str = "the array around it was reordered";
const UNCLEAR: &str = "it is not clear which element of the changed array it belongs to";

/// The text of `after` with `fields` in it. Their homes are nodes of `before`.
pub(super) fn place<'a>(
    fields: &'a [Field<'a>],
    before: &Node,
    after: &Node,
) -> Result<String, Doubt<'a>> {
    let mut carrier = Carrier::default();
    for field in fields {
        match field.home {
            _ if field.evidence == Evidence::Untested => return Err((field, UNTESTED)),
            None => return Err((field, HOMELESS)),
            Some(home) => carrier.by_home.entry(home.start).or_default().push(field),
        }
    }
    carrier.follow(before, after)?;
    Ok(after.splice(carrier.insertions))
}

#[derive(Default)]
struct Carrier<'a> {
    /// The fields, by where their object starts in `before`.
    by_home: BTreeMap<usize, Vec<&'a Field<'a>>>,
    insertions: Vec<(Range<usize>, String)>,
}

impl<'a> Carrier<'a> {
    /// The unknown fields in a node of `before`, at any depth.
    fn within(&self, before: &Node) -> impl Iterator<Item = &'a Field<'a>> {
        (self.by_home.range(before.span())).flat_map(|(_, fields)| fields.iter().copied())
    }

    fn follow(&mut self, before: &Node, after: &Node) -> Result<(), Doubt<'a>> {
        let Some(first) = self.within(before).next() else {
            return Ok(());
        };
        if before.is_object() && after.is_object() {
            self.follow_object(before, after)?;
        } else if before.is_array() && after.is_array() {
            let (before, after) = (&before.elements, &after.elements);
            for (from, to) in self.follow_elements(before, after, first)? {
                self.follow(&before[from], &after[to])?;
            }
        }
        Ok(())
    }

    fn follow_object(&mut self, before: &Node, after: &Node) -> Result<(), Doubt<'a>> {
        // An adjacently tagged enum is a tag and its content.
        if let ([_, old], [_, new]) = (&before.members[..], &after.members[..])
            && tag_changed(before, after)
            && new.value.is_object()
            && key_changes(&old.value, &new.value) != (false, false)
            && let Some(fields) = self.by_home.get(&old.value.start)
        {
            return Err((fields[0], NEW_VARIANT));
        }
        let written = after.by_key();
        let mut text = String::new();
        for &field in self.by_home.get(&before.start).into_iter().flatten() {
            if written.contains_key(field.member.key.as_str()) {
                return Err((field, NAME_TAKEN));
            }
            // Internally tagged and untagged enums are buffered, so only probes find their fields.
            if field.evidence == Evidence::Probed && variant_changed(before, after) {
                return Err((field, NEW_VARIANT));
            }
            if !(written.is_empty() && text.is_empty()) {
                text.push(',');
            }
            let key = serde_json::Value::from(field.member.key.as_str());
            text += &format!("{key}:{}", field.member.value.text);
        }
        let closing_brace = after.span().end - 1;
        self.insertions.push((closing_brace..closing_brace, text));
        for member in &before.members {
            if let Some(value) = written.get(member.key.as_str()) {
                self.follow(&member.value, value)?;
            }
        }
        Ok(())
    }

    /// The old and the new index of each element that remains. `first` is a field in the array.
    fn follow_elements(
        &self,
        before: &[Node],
        after: &[Node],
        first: &'a Field<'a>,
    ) -> Result<Vec<(usize, usize)>, Doubt<'a>> {
        let fates = pairing::pair(before, after);
        let mut pairs: Vec<(usize, usize)> = (fates.iter().enumerate())
            .filter_map(|(from, fate)| match fate {
                Fate::At(to) => Some((from, *to)),
                _ => None,
            })
            .collect();
        if !pairs.is_sorted_by_key(|&(_, to)| to) {
            return Err((first, REORDERED));
        }
        if pairs.len() == before.len() {
            return Ok(pairs);
        }

        let (old_equals, new_equals) = (pairing::by_digest(before), pairing::by_digest(after));
        let paired: HashSet<usize> = pairs.iter().map(|&(_, to)| to).collect();
        let added: Vec<usize> = (0..after.len())
            .filter(|to| !paired.contains(to))
            .filter(|&to| {
                let digest = after[to].digest;
                old_equals.get(&digest).map_or(0, Vec::len) < new_equals[&digest].len()
            })
            .collect();
        let owners = pairing::sole_owners(before);
        // An element that nothing points to was removed, unless an added one could be its edited
        // self: one that stands between the same neighbours, or any, if it had little to know it by.
        let was_removed = |from: usize| {
            let next = pairs.partition_point(|&(old, _)| old < from);
            let gap_start = next.checked_sub(1).map_or(0, |last| pairs[last].1 + 1);
            let gap_end = pairs.get(next).map_or(after.len(), |&(_, to)| to);
            let added_before = |end| added.partition_point(|&to| to < end);
            let leaves = pairing::leaves(&before[from]);
            let distinct = leaves.len() > 1 && leaves.iter().any(|leaf| owners[leaf].is_some());
            added.is_empty() || distinct && added_before(gap_start) == added_before(gap_end)
        };
        let mut survivors = Vec::new();
        let mut settled = HashSet::new();
        for (from, element) in before.iter().enumerate() {
            let Some(field) = self.within(element).next() else {
                continue;
            };
            match fates[from] {
                Fate::At(_) => {}
                Fate::Unmatched if was_removed(from) => {}
                Fate::Duplicate if !settled.insert(element.digest) => {}
                // If equal elements have equal unknown fields too, it is all one which of them went.
                Fate::Duplicate if added.is_empty() => {
                    let (olds, news) = (&old_equals[&element.digest], &new_equals[&element.digest]);
                    let expected = self.digest_with_fields(element);
                    if (olds.iter()).any(|&old| self.digest_with_fields(&before[old]) != expected) {
                        return Err((field, UNCLEAR));
                    }
                    survivors.extend(olds.iter().copied().zip(news.iter().copied()));
                }
                _ => return Err((field, UNCLEAR)),
            }
        }
        // Were `[1, 2]` to become `[2, 3]`, the 2 that seems to have moved could be the 1, edited.
        let moved_by_chance = |&(from, to): &(usize, usize)| {
            from != to && !added.is_empty() && pairing::leaves(&before[from]).len() < 2
        };
        let doubtful = (pairs.iter().filter(|pair| moved_by_chance(pair)))
            .find_map(|&(from, _)| self.within(&before[from]).next());
        if let Some(field) = doubtful {
            return Err((field, UNCLEAR));
        }
        pairs.append(&mut survivors);
        Ok(pairs)
    }

    /// A hash of which unknown fields a node of `before` has, and where.
    fn digest_with_fields(&self, node: &Node) -> u64 {
        let own = (self.by_home.get(&node.start).into_iter().flatten())
            .map(|field| hash((&field.member.key, field.member.value.digest)));
        let members =
            (node.members.iter()).map(|m| hash((&m.key, self.digest_with_fields(&m.value))));
        let elements = (node.elements.iter().enumerate())
            .map(|(index, element)| hash((index, self.digest_with_fields(element))));
        hash_unordered((), own.chain(members).chain(elements))
    }
}

/// Whether an object has other keys now in a way that optional fields alone would seldom cause.
fn variant_changed(before: &Node, after: &Node) -> bool {
    let (lost, gained) = key_changes(before, after);
    lost && gained || (lost || gained) && tag_changed(before, after)
}

/// Whether the first member, where serde writes an enum's tag, is another string now.
fn tag_changed(before: &Node, after: &Node) -> bool {
    let firsts = before.members.first().zip(after.members.first());
    firsts.is_some_and(|(old, new)| {
        old.key == new.key && old.value.is_string() && old.value.digest != new.value.digest
    })
}

/// Whether an object has lost a key, and whether it has gained one.
fn key_changes(before: &Node, after: &Node) -> (bool, bool) {
    let (old, new) = (before.by_key(), after.by_key());
    let kept = old.keys().filter(|key| new.contains_key(*key)).count();
    (kept < old.len(), kept < new.len())
}
