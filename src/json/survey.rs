//! Looks a value over before it is encoded. It finds what JSON would turn into a `null` that reads
//! back, without complaint, as something else: a NaN or an infinity, and a `Some` around a value
//! that is itself `null`. It also stops at a depth that the encoder's stack might not bear, and as
//! soon as the value is clearly too large.

use std::fmt::{self, Display};

use serde::ser::{self, Serialize};

use super::MAX_BYTES;

/// Counts `Some` and newtypes too, which recurse though they add no level to the JSON. So it is
/// well above the 127 levels that `serde_json` reads back. A step can take over a kilobyte of stack
/// in a debug build, and a thread has 2 MiB.
const MAX_DEPTH: usize = 1_000;

#[derive(Debug)]
pub(super) enum Flaw {
    TooLarge,
    TooDeep,
    Other(String),
}

impl Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Flaw::TooLarge => write!(
                f,
                "it is too large, over the limit of {MAX_BYTES} bytes as JSON"
            ),
            Flaw::TooDeep => f.write_str("it is nested too deeply; JSON reads back to 127 levels"),
            Flaw::Other(text) => f.write_str(text),
        }
    }
}

impl std::error::Error for Flaw {}

impl ser::Error for Flaw {
    fn custom<T: Display>(text: T) -> Flaw {
        Flaw::Other(text.to_string())
    }
}

/// A value that passes may still be over `max_bytes`, but one that is within it is not too large.
pub(super) fn check<T: Serialize + ?Sized>(value: &T, max_bytes: usize) -> Result<(), Flaw> {
    // Parts and the bytes of strings are counted. Only a `RawValue` counts for more than it takes.
    let room = max_bytes.saturating_mul(2);
    value.serialize(&mut Survey { depth: 0, room }).map(drop)
}

struct Survey {
    depth: usize,
    room: usize,
}

impl Survey {
    fn count(&mut self, bytes: usize) -> Result<Done, Flaw> {
        self.room = self.room.checked_sub(bytes).ok_or(Flaw::TooLarge)?;
        Ok(false)
    }

    fn descend<T: Serialize + ?Sized>(&mut self, part: &T) -> Result<Done, Flaw> {
        if self.depth == MAX_DEPTH {
            return Err(Flaw::TooDeep);
        }
        self.depth += 1;
        let is_null = part.serialize(&mut *self);
        self.depth -= 1;
        is_null
    }
}

/// Methods that have nothing to check.
macro_rules! pass {
    ($($method:ident($($argument:ty),*) -> $returns:ident;)*) => {$(
        fn $method(self, $(_: $argument),*) -> Result<$returns, Flaw> {
            Ok(pass!(@ $returns self))
        }
    )*};
    (@ Done $survey:ident) => { false };
    (@ Null $survey:ident) => { true };
    (@ Self $survey:ident) => { $survey };
}

/// Whether the value is `null`.
type Done = bool;
type Null = bool;
type Name = &'static str;

impl ser::Serializer for &mut Survey {
    type Ok = bool;
    type Error = Flaw;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    pass! {
        serialize_bool(bool) -> Done; serialize_char(char) -> Done;
        serialize_i8(i8) -> Done; serialize_i16(i16) -> Done; serialize_i32(i32) -> Done;
        serialize_i64(i64) -> Done; serialize_i128(i128) -> Done;
        serialize_u8(u8) -> Done; serialize_u16(u16) -> Done; serialize_u32(u32) -> Done;
        serialize_u64(u64) -> Done; serialize_u128(u128) -> Done;
        serialize_none() -> Null; serialize_unit() -> Null;
        serialize_unit_struct(Name) -> Null; serialize_unit_variant(Name, u32, Name) -> Done;
        serialize_seq(Option<usize>) -> Self; serialize_map(Option<usize>) -> Self;
        serialize_tuple(usize) -> Self; serialize_tuple_struct(Name, usize) -> Self;
        serialize_struct(Name, usize) -> Self;
        serialize_tuple_variant(Name, u32, Name, usize) -> Self;
        serialize_struct_variant(Name, u32, Name, usize) -> Self;
    }

    fn serialize_str(self, text: &str) -> Result<Done, Flaw> {
        self.count(text.len())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<Done, Flaw> {
        self.count(bytes.len())
    }

    /// The default would build the whole text.
    fn collect_str<T: Display + ?Sized>(self, _: &T) -> Result<Done, Flaw> {
        Ok(false)
    }

    fn serialize_f32(self, number: f32) -> Result<Done, Flaw> {
        self.serialize_f64(number.into())
    }

    fn serialize_f64(self, number: f64) -> Result<Done, Flaw> {
        if !number.is_finite() {
            return Err(Flaw::Other(format!(
                "{number} would not read back from JSON"
            )));
        }
        Ok(false)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Done, Flaw> {
        if self.descend(value)? {
            let cause = "a Some around null would read back from JSON as None";
            return Err(Flaw::Other(cause.into()));
        }
        Ok(false)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: Name,
        value: &T,
    ) -> Result<Done, Flaw> {
        self.descend(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        _: Name,
        value: &T,
    ) -> Result<Done, Flaw> {
        self.descend(value).map(|_| false)
    }
}

/// The traits for compound values, whose methods each take one part.
macro_rules! compounds {
    ($($compound:ident { $($method:ident($($name:ty)?))* })*) => {$(
        impl ser::$compound for &mut Survey {
            type Ok = bool;
            type Error = Flaw;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? part: &T) -> Result<(), Flaw> {
                self.count(1)?;
                self.descend(part).map(drop)
            })*

            fn end(self) -> Result<Done, Flaw> {
                Ok(false)
            }
        }
    )*};
}

compounds! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(Name) }
    SerializeStructVariant { serialize_field(Name) }
}
