//! Splits all the paths that a client has ever used into groups, each named by a prefix.
//!
//! The paths themselves would be too many to remember. The characters that have stood at each
//! position are few, and enough: if a group is too large, it is replaced by one group for each
//! character that has ever come next.

use std::collections::BTreeSet;
use std::sync::Arc;

/// The characters that have been seen at each position of a path.
#[derive(Clone, Default)]
pub(super) struct Alphabets(Vec<Alphabet>);

#[derive(Clone, Default)]
struct Alphabet {
    /// One bit for each.
    ascii: u128,
    others: BTreeSet<char>,
}

/// The paths that begin with one prefix.
pub(super) struct Piece {
    pub prefix: String,
    /// What those that are in use take.
    pub bytes: usize,
}

impl Alphabet {
    fn characters(&self) -> impl Iterator<Item = char> {
        let ascii = (0..128u8).filter(|&code| self.ascii >> code & 1 == 1);
        ascii.map(char::from).chain(self.others.iter().copied())
    }
}

impl Alphabets {
    pub(super) fn note(&mut self, path: &str) {
        if self.0.len() < path.len() {
            self.0.resize_with(path.len(), Alphabet::default);
        }
        for (alphabet, character) in self.0.iter_mut().zip(path.chars()) {
            if character.is_ascii() {
                alphabet.ascii |= 1 << u32::from(character);
            } else {
                alphabet.others.insert(character);
            }
        }
    }

    /// Every path that has been noted is in exactly one of these pieces. Those `in_use` take
    /// `extra` bytes each beyond their length, and at most `max_bytes` in any piece that has several.
    /// No path may be a prefix of another.
    pub(super) fn cover(
        &self,
        mut in_use: Vec<Arc<str>>,
        extra: usize,
        max_bytes: usize,
    ) -> Vec<Piece> {
        in_use.sort_unstable();
        let mut pieces = Vec::new();
        let mut unsized_groups = vec![(String::from("/"), &in_use[..])];
        while let Some((prefix, paths)) = unsized_groups.pop() {
            let bytes = paths.iter().map(|path| path.len() + extra).sum();
            // The server trims a prefix to see whether it is the root, and then lists everything.
            let passes_for_root = prefix != "/" && prefix.trim_end() == "/";
            let is_too_large = passes_for_root || (bytes > max_bytes && paths.len() > 1);
            let next = self.0.get(prefix.chars().count());
            let Some(alphabet) = next.filter(|_| is_too_large) else {
                pieces.push(Piece { prefix, bytes });
                continue;
            };
            for character in alphabet.characters() {
                let longer = format!("{prefix}{character}");
                let start = paths.partition_point(|path| **path < *longer);
                let count = paths[start..].partition_point(|path| path.starts_with(&longer));
                unsized_groups.push((longer, &paths[start..start + count]));
            }
        }
        pieces
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_path_is_in_one_small_piece_whether_or_not_it_is_still_in_use() {
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut alphabets = Alphabets::default();
            let mut path = |number: usize| -> Arc<str> {
                let letters = ['a', 'b', '/', '7', 'é', '鍵'];
                let middle = (0..rng.usize(..9)).map(|_| letters[rng.usize(..letters.len())]);
                format!("/{}/_c_{number}-lock-", String::from_iter(middle)).into()
            };
            let all: Vec<_> = (0..600).map(&mut path).collect();
            all.iter().for_each(|path| alphabets.note(path));

            let pieces = alphabets.cover(all[..400].into(), 14, 500);
            assert!(pieces.iter().all(|piece| piece.bytes <= 500));
            for path in &all {
                let around = pieces.iter().filter(|it| path.starts_with(&it.prefix));
                assert_eq!(around.count(), 1, "{path}");
            }
        }
    }

    #[test]
    fn a_few_paths_are_one_piece() {
        let mut alphabets = Alphabets::default();
        let paths: Vec<Arc<str>> = vec!["/a/1-".into(), "/b/2-".into()];
        paths.iter().for_each(|path| alphabets.note(path));
        let pieces = alphabets.cover(paths, 14, 500);
        assert!(matches!(&pieces[..], [piece] if piece.prefix == "/" && piece.bytes == 38));
    }
}
