//! `uuid`, drawn from the seed. A listing is sorted by name, so random names would spoil a replay.

use std::fmt;

use crate::scheduler::pick;

pub struct Uuid(u32, u16, u16, [u8; 8]);

impl Uuid {
    pub fn new_v4() -> Uuid {
        let bits = || pick(usize::MAX) as u64;
        Uuid(
            bits() as u32,
            bits() as u16,
            bits() as u16,
            bits().to_be_bytes(),
        )
    }

    pub fn from_fields(first: u32, second: u16, third: u16, rest: &[u8; 8]) -> Uuid {
        Uuid(first, second, third, *rest)
    }

    pub fn simple(&self) -> String {
        self.to_string().replace('-', "")
    }

    pub fn as_u64_pair(&self) -> (u64, u64) {
        (self.0.into(), u64::from_be_bytes(self.3))
    }

    pub fn as_fields(&self) -> (u32, u16, u16, &[u8; 8]) {
        (self.0, self.1, self.2, &self.3)
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Uuid(first, second, third, _), rest) = (self, u64::from_be_bytes(self.3));
        let (fourth, fifth) = (rest >> 48, rest & ((1 << 48) - 1));
        write!(
            f,
            "{first:08x}-{second:04x}-{third:04x}-{fourth:04x}-{fifth:012x}"
        )
    }
}
