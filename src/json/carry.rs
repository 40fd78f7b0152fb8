//! Puts unknown fields into a changed value, by following each object from the type's encoding
//! before the change to its encoding after it. A field goes when its object does. Where it is not
//! clear what became of an object, the answer is a refusal and never a guess.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::moves::{self, Successors};
use super::pairing::{self, Fate};
use super::tree::Node;
use super::unknown::{Evidence, Field};

/// A field that cannot be placed, and why.
pub(super) type Doubt<'a> = (&'a Field<'a>, &'static str);

const UNTESTED: &str = "too many fields are read and not written back to tell whether this one is";
const HOMELESS: &str = "this type does not write back the object around it as it was stored";
const NEW_VARIANT: &str = "the enum around it seems to have changed its variant";
const NAME_TAKEN: &str = "the new value has a field of the same name";
const REORDERED: &str = "the array around it was reordered";
const UNCLEAR: &str = "it is not clear which element of the changed array it belongs to";
const MOVED: &str = "the object around it may have been moved, or exchanged for another";

/// The text of `after` with `fields` in it, and those of them that were left out. Their homes are
/// nodes of `before`.
pub(super) fn place<'a>(
    fields: &'a [Field<'a>],
    before: &'a Node<'a>,
    after: &'a Node<'a>,
) -> Result<(String, Vec<&'a Field<'a>>), Doubt<'a>> {
    let mut carrier = Carrier::default();
    let mut dropped = Vec::new();
    for field in fields {
        match (field.evidence, field.home) {
            (Evidence::ProbablyRead, _) => dropped.push(field),
            (Evidence::Untested, _) => return Err((field, UNTESTED)),
            (_, None) => return Err((field, HOMELESS)),
            (_, Some(home)) => carrier.by_home.entry(home.start).or_default().push(field),
        }
    }
    carrier.follow(before, after)?;
    let suspects = moves::suspects(before, after, &carrier.successors);
    if let Some(field) = suspects.iter().find_map(|old| carrier.within(old).next()) {
        return Err((field, MOVED));
    }

    let mut insertions = Vec::new();
    for (home, fields) in &carrier.by_home {
        let Some(object) = carrier.successors.get(home) else {
            dropped.extend(fields);
            continue;
        };
        let members = Vec::from_iter(fields.iter().map(|field| field.member.to_json()));
        let comma = if object.members.is_empty() { "" } else { "," };
        let closing_brace = object.span().end - 1;
        let text = format!("{comma}{}", members.join(","));
        insertions.push((closing_brace..closing_brace, text));
    }
    Ok((after.splice(insertions), dropped))
}

#[derive(Default)]
struct Carrier<'a> {
    /// The fields, by where their object starts in `before`.
    by_home: BTreeMap<usize, Vec<&'a Field<'a>>>,
    successors: Successors<'a>,
}

impl<'a> Carrier<'a> {
    /// The unknown fields in a node of `before`, at any depth.
    fn within(&self, before: &Node) -> impl Iterator<Item = &'a Field<'a>> {
        let homes = self.by_home.range(before.span());
        homes.flat_map(|(_, fields)| fields.iter().copied())
    }

    /// Notes what stands in the place of each object at or below `before`.
    fn follow(&mut self, before: &'a Node<'a>, after: &'a Node<'a>) -> Result<(), Doubt<'a>> {
        if before.is_object() && after.is_object() {
            let written = after.by_key();
            self.check_fit(before, after, &written)?;
            self.successors.insert(before.start, after);
            for member in &before.members {
                if let Some(value) = written.get(member.key.as_str()) {
                    self.follow(&member.value, value)?;
                }
            }
        } else if before.is_array() && after.is_array() && before.text.contains('{') {
            for (from, to) in self.pair_elements(&before.elements, &after.elements)? {
                self.follow(&before.elements[from], &after.elements[to])?;
            }
        }
        Ok(())
    }

    /// Fails if the object `after`, whose members are `written`, is no home for `before`'s fields.
    fn check_fit(
        &self,
        before: &Node,
        after: &Node,
        written: &HashMap<&str, &Node>,
    ) -> Result<(), Doubt<'a>> {
        // An adjacently tagged enum is a tag and its content.
        if let ([_, old], [_, new]) = (&before.members[..], &after.members[..])
            && tag_changed(before, after)
            && new.value.is_object()
            && key_changes(&old.value, &new.value) != (false, false)
            && let Some(fields) = self.by_home.get(&old.value.start)
        {
            return Err((fields[0], NEW_VARIANT));
        }
        for &field in self.by_home.get(&before.start).into_iter().flatten() {
            if written.contains_key(field.member.key.as_str()) {
                return Err((field, NAME_TAKEN));
            }
            // Internally tagged and untagged enums are buffered, so only probes find their fields.
            if field.evidence == Evidence::Probed && variant_changed(before, after) {
                return Err((field, NEW_VARIANT));
            }
        }
        Ok(())
    }

    /// The old and the new index of each element that remains.
    fn pair_elements(&self, old: &[Node], new: &[Node]) -> Result<Vec<(usize, usize)>, Doubt<'a>> {
        let fates = pairing::pair(old, new);
        let mut pairs = Vec::from_iter((0..old.len()).filter_map(|at| Some((at, fates[at].at()?))));
        let Some(first) = old.iter().find_map(|element| self.within(element).next()) else {
            return Ok(pairs);
        };
        if !pairs.is_sorted_by_key(|&(_, to)| to) {
            return Err((first, REORDERED));
        }
        if pairs.len() == old.len() {
            return Ok(pairs);
        }

        let (old_equals, new_equals) = (pairing::by_digest(old), pairing::by_digest(new));
        let paired: HashSet<usize> = pairs.iter().map(|&(_, to)| to).collect();
        let has_multiplied =
            |digest| old_equals.get(digest).map_or(0, Vec::len) < new_equals[digest].len();
        let is_added = |to: &usize| !paired.contains(to) && has_multiplied(&new[*to].digest);
        let added: Vec<usize> = (0..new.len()).filter(is_added).collect();
        let has_added_between_neighbours = |from: usize| {
            let next = pairs.partition_point(|&(paired, _)| paired < from);
            let gap_start = next.checked_sub(1).map_or(0, |last| pairs[last].1 + 1);
            let gap_end = pairs.get(next).map_or(new.len(), |&(_, to)| to);
            let added_before = |end| added.partition_point(|&to| to < end);
            added_before(gap_start) < added_before(gap_end)
        };
        let owners = pairing::sole_owners(old);
        let mut survivors = HashMap::new();
        for (from, element) in old.iter().enumerate() {
            let Some(field) = self.within(element).next() else {
                continue;
            };
            let leaves = pairing::leaves(element);
            let is_clear = match fates[from] {
                Fate::Contested => false,
                // If equal elements have equal unknown fields too, it is all one which of them went.
                Fate::Duplicate if added.is_empty() => {
                    let (olds, news) = (&old_equals[&element.digest], &new_equals[&element.digest]);
                    let equals = olds.iter().copied().zip(news.iter().copied());
                    survivors.insert(element.digest, equals).is_some()
                        || olds.iter().all(|&at| self.same_fields(element, &old[at]))
                }
                Fate::Duplicate => false,
                _ if added.is_empty() => true,
                // Were `[1, 2]` to become `[2, 3]`, the 2 that seems to have moved could be the 1.
                Fate::At(to) => from == to || leaves.len() > 1,
                // It was removed, unless an added element could be its edited self: one between the
                // same neighbours, or any, if it had little to know it by.
                Fate::Unmatched => {
                    leaves.len() > 1
                        && leaves.iter().any(|leaf| owners[leaf].is_some())
                        && !has_added_between_neighbours(from)
                }
            };
            if !is_clear {
                return Err((field, UNCLEAR));
            }
        }
        pairs.extend(survivors.into_values().flatten());
        Ok(pairs)
    }

    /// Whether two equal nodes of `before` have the same unknown fields in the same places.
    fn same_fields(&self, one: &Node, other: &Node) -> bool {
        let describe = |node: &Node, field: &Field| {
            let offset = field.home.map(|home| home.start - node.start);
            (offset, field.name(), field.member.value.digest)
        };
        let ones = self.within(one).map(|field| describe(one, field));
        ones.eq(self.within(other).map(|field| describe(other, field)))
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
    let kept = before.keys_shared_with(after);
    (kept < before.members.len(), kept < after.members.len())
}
