//! Finds what JSON would turn into a `null` that reads back, without complaint, as something else:
//! a NaN or an infinity, and a `Some` around a value that is itself `null`.

use serde::ser::{self, Error as _, Serialize};
use serde_json::Error;

pub(super) fn check<T: Serialize + ?Sized>(value: &T) -> Result<(), Error> {
    value.serialize(Search).map(drop)
}

struct Search;

/// Methods for values that hold no float.
macro_rules! pass {
    ($($method:ident($($argument:ty),*) -> $returns:ident;)*) => {$(
        fn $method(self, $(_: $argument),*) -> Result<$returns, Error> {
            Ok(pass!(@ $returns))
        }
    )*};
    (@ Done) => { false };
    (@ Null) => { true };
    (@ Search) => { Search };
}

/// Whether the value is `null`.
type Done = bool;
type Null = bool;
type Name = &'static str;

impl ser::Serializer for Search {
    type Ok = bool;
    type Error = Error;
    type SerializeSeq = Search;
    type SerializeTuple = Search;
    type SerializeTupleStruct = Search;
    type SerializeTupleVariant = Search;
    type SerializeMap = Search;
    type SerializeStruct = Search;
    type SerializeStructVariant = Search;

    pass! {
        serialize_bool(bool) -> Done; serialize_char(char) -> Done;
        serialize_i8(i8) -> Done; serialize_i16(i16) -> Done; serialize_i32(i32) -> Done;
        serialize_i64(i64) -> Done; serialize_i128(i128) -> Done;
        serialize_u8(u8) -> Done; serialize_u16(u16) -> Done; serialize_u32(u32) -> Done;
        serialize_u64(u64) -> Done; serialize_u128(u128) -> Done;
        serialize_str(&str) -> Done; serialize_bytes(&[u8]) -> Done;
        serialize_none() -> Null; serialize_unit() -> Null;
        serialize_unit_struct(Name) -> Null; serialize_unit_variant(Name, u32, Name) -> Done;
        serialize_seq(Option<usize>) -> Search; serialize_map(Option<usize>) -> Search;
        serialize_tuple(usize) -> Search; serialize_tuple_struct(Name, usize) -> Search;
        serialize_struct(Name, usize) -> Search;
        serialize_tuple_variant(Name, u32, Name, usize) -> Search;
        serialize_struct_variant(Name, u32, Name, usize) -> Search;
    }

    fn serialize_f32(self, number: f32) -> Result<Done, Error> {
        self.serialize_f64(number.into())
    }

    fn serialize_f64(self, number: f64) -> Result<Done, Error> {
        match number.is_finite() {
            true => Ok(false),
            false => Err(Error::custom(format_args!(
                "{number} would not read back from JSON"
            ))),
        }
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Done, Error> {
        match value.serialize(Search)? {
            true => Err(Error::custom(
                "a Some around null would read back from JSON as None",
            )),
            false => Ok(false),
        }
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: Name,
        value: &T,
    ) -> Result<Done, Error> {
        value.serialize(Search)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        _: Name,
        value: &T,
    ) -> Result<Done, Error> {
        check(value).map(|()| false)
    }
}

/// The traits for compound values, whose methods each take one part.
macro_rules! descend {
    ($($compound:ident { $($method:ident($($name:ty)?))* })*) => {$(
        impl ser::$compound for Search {
            type Ok = bool;
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? part: &T) -> Result<(), Error> {
                check(part)
            })*

            fn end(self) -> Result<Done, Error> {
                Ok(false)
            }
        }
    )*};
}

descend! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(Name) }
    SerializeStructVariant { serialize_field(Name) }
}
