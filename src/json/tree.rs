//! A JSON text as a tree of slices of itself. `serde_json::Value` would round long numbers and sort
//! keys. Here nothing is converted, and an edit splices the text.

use std::collections::HashMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

/// `serde_json` decodes nothing deeper, though it skips to any depth. What lies below is one leaf.
const MAX_DEPTH: usize = 128;

pub(super) struct Node<'a> {
    pub text: &'a str,
    /// Where `text` begins in the root's text. It tells the nodes of one tree apart.
    pub start: usize,
    /// The same for nodes that differ only in spacing and in the order of their keys.
    pub digest: u64,
    /// Empty unless this is an object.
    pub members: Vec<Member<'a>>,
    /// Empty unless this is an array.
    pub elements: Vec<Node<'a>>,
}

pub(super) struct Member<'a> {
    pub key: String,
    pub value: Node<'a>,
}

impl Member<'_> {
    pub fn to_json(&self) -> String {
        let key = serde_json::Value::from(self.key.as_str());
        format!("{key}:{}", self.value.text)
    }
}

impl<'a> Node<'a> {
    /// `None` if the text is not JSON.
    pub fn parse(json: &'a str) -> Option<Node<'a>> {
        let root: &RawValue = serde_json::from_str(json).ok()?;
        Some(Node::build(root.get(), root.get(), 0))
    }

    fn build(text: &'a str, root: &'a str, depth: usize) -> Node<'a> {
        let child = |raw: &'a RawValue| Node::build(raw.get(), root, depth + 1);
        let (mut members, mut elements) = (Vec::new(), Vec::new());
        let digest = if depth < MAX_DEPTH
            && text.starts_with('{')
            && let Ok(raw) = serde_json::Deserializer::from_str(text).deserialize_map(RawMembers)
        {
            members.extend(raw.into_iter().map(|(key, raw)| Member {
                key,
                value: child(raw),
            }));
            hash_unordered('{', members.iter().map(|m| hash((&m.key, m.value.digest))))
        } else if depth < MAX_DEPTH
            && text.starts_with('[')
            && let Ok(raw) = serde_json::from_str::<Vec<&RawValue>>(text)
        {
            elements.extend(raw.into_iter().map(child));
            elements
                .iter()
                .fold(hash('['), |sum, element| hash((sum, element.digest)))
        } else {
            hash(text)
        };
        Node {
            text,
            start: text.as_ptr().addr() - root.as_ptr().addr(),
            digest,
            members,
            elements,
        }
    }

    pub fn is_object(&self) -> bool {
        self.text.starts_with('{')
    }

    pub fn is_array(&self) -> bool {
        self.text.starts_with('[')
    }

    pub fn is_string(&self) -> bool {
        self.text.starts_with('"')
    }

    pub fn span(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    pub fn by_key(&self) -> HashMap<&str, &Node<'a>> {
        self.members
            .iter()
            .map(|member| (member.key.as_str(), &member.value))
            .collect()
    }

    pub fn keys_shared_with(&self, other: &Node) -> usize {
        let theirs = other.by_key();
        let is_shared = |member: &&Member| theirs.contains_key(member.key.as_str());
        self.members.iter().filter(is_shared).count()
    }

    /// Every object at or below this node, each with the nearest object around it.
    pub fn objects(&self) -> Vec<(&Node<'a>, Option<&Node<'a>>)> {
        let (mut found, mut pending) = (Vec::new(), vec![(self, None)]);
        while let Some((node, parent)) = pending.pop() {
            if node.is_object() {
                found.push((node, parent));
            }
            pending.extend(node.members.iter().map(|it| (&it.value, Some(node))));
            pending.extend(node.elements.iter().map(|it| (it, parent)));
        }
        found
    }

    /// A hash of the keys and the nesting alone. Two decodes of one text have the same outline even
    /// if a hash set changes its order, or a default is the current time.
    pub fn outline(&self) -> u64 {
        let members = self
            .members
            .iter()
            .map(|m| hash((&m.key, m.value.outline())));
        let elements = self.elements.iter().map(Node::outline);
        hash_unordered((self.is_object(), self.is_array()), members.chain(elements))
    }

    /// This root's text with each range replaced. The ranges must not overlap.
    pub fn splice(&self, mut edits: Vec<(Range<usize>, impl AsRef<str>)>) -> String {
        edits.sort_by_key(|(range, _)| range.start);
        let mut text = String::with_capacity(self.text.len());
        let mut copied = 0;
        for (range, replacement) in edits {
            text.push_str(&self.text[copied..range.start]);
            text.push_str(replacement.as_ref());
            copied = range.end;
        }
        text + &self.text[copied..]
    }
}

pub(super) fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

pub(super) fn hash_unordered(kind: impl Hash, parts: impl Iterator<Item = u64>) -> u64 {
    hash((kind, parts.fold(0, u64::wrapping_add)))
}

/// Reads an object's members in their order, and leaves their values as text.
struct RawMembers;

impl<'de> Visitor<'de> for RawMembers {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
