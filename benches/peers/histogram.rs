//! Counts of waits, in a few kilobytes however many there are.

/// Each doubling has 2^5 buckets, so a wait is rounded down by 3% at most.
const PRECISION: u32 = 5;

#[derive(Default)]
pub struct Histogram {
    counts: Vec<u64>,
}

impl Histogram {
    pub fn add(&mut self, nanos: u64, count: u64) {
        let shift = (nanos | 1).ilog2().saturating_sub(PRECISION);
        let bucket = ((shift as usize) << PRECISION) + (nanos >> shift) as usize;
        if bucket >= self.counts.len() {
            self.counts.resize(bucket + 1, 0);
        }
        self.counts[bucket] += count;
    }

    pub fn total(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// The buckets in use, in rising order, each as its least wait and its count.
    pub fn buckets(&self) -> impl Iterator<Item = (u64, u64)> {
        let used = self
            .counts
            .iter()
            .enumerate()
            .filter(|(_, count)| **count > 0);
        used.map(|(bucket, count)| {
            let shift = (bucket >> PRECISION).saturating_sub(1);
            (((bucket - (shift << PRECISION)) as u64) << shift, *count)
        })
    }

    /// The least wait that `percent` of all waits do not exceed.
    pub fn percentile(&self, percent: u64) -> u64 {
        let rank = (self.total() * percent).div_ceil(100);
        let mut seen = 0;
        let reached = self.buckets().find(|(_, count)| {
            seen += count;
            seen >= rank
        });
        reached.map_or(0, |(nanos, _)| nanos)
    }
}

impl Extend<(u64, u64)> for Histogram {
    fn extend<I: IntoIterator<Item = (u64, u64)>>(&mut self, buckets: I) {
        for (nanos, count) in buckets {
            self.add(nanos, count);
        }
    }
}
