//! A set of times.

use crate::history::Time;

/// In order, and apart from each other. Each includes both of its ends.
#[derive(Default)]
pub(crate) struct Periods(Vec<(Time, Time)>);

impl FromIterator<(Time, Time)> for Periods {
    fn from_iter<I: IntoIterator<Item = (Time, Time)>>(periods: I) -> Self {
        let mut periods = Vec::from_iter(periods);
        periods.sort();
        let mut joined: Vec<(Time, Time)> = Vec::new();
        for (from, to) in periods {
            match joined.last_mut() {
                Some((_, end)) if from <= *end => *end = to.max(*end),
                _ => joined.push((from, to)),
            }
        }
        Periods(joined)
    }
}

impl Periods {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Time, Time)> {
        self.0.iter().copied()
    }

    fn meeting(&self, from: Time, to: Time) -> impl Iterator<Item = &(Time, Time)> {
        let later = &self.0[self.0.partition_point(|&(_, end)| end < from)..];
        later.iter().take_while(move |&&(start, _)| start <= to)
    }

    pub(crate) fn meets(&self, from: Time, to: Time) -> bool {
        self.meeting(from, to).next().is_some()
    }

    /// The parts of this time that are not in the set.
    pub(crate) fn gaps(&self, mut from: Time, to: Time) -> Vec<(Time, Time)> {
        let mut gaps = Vec::new();
        for &(start, end) in self.meeting(from, to) {
            gaps.push((from, start));
            from = end;
        }
        gaps.push((from, to));
        gaps.retain(|(from, to)| from < to);
        gaps
    }
}
