//! Dividing one table's keys among several types.

use serde::de::{DeserializeOwned, Deserializer, Visitor};

use crate::text::{Node, Problem, Value, same_key};

/// Reads the entries that are fields of the struct `T`, and leaves the others in the table.
pub fn take_keys<T: DeserializeOwned>(table: &mut Node) -> Result<T, Problem> {
    let is_field = |key: &str| keys_of::<T>().iter().any(|field| same_key(field, key));
    let taken = match &mut table.value {
        Value::Table(entries) => entries.extract_if(.., |(key, _)| is_field(key)).collect(),
        _ => Vec::new(),
    };
    Node { line: table.line, value: Value::Table(taken) }.read()
}

/// The keys of a struct, which serde tells only to a deserializer.
pub fn keys_of<T: DeserializeOwned>() -> &'static [&'static str] {
    let mut keys: &[&str] = &[];
    T::deserialize(KeyRecorder(&mut keys)).ok();
    keys
}

struct KeyRecorder<'a>(&'a mut &'static [&'static str]);

impl<'de> Deserializer<'de> for KeyRecorder<'_> {
    type Error = Problem;

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Problem> {
        Err(Problem::new("there is no value to read"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        *self.0 = keys;
        self.deserialize_any(visitor)
    }
}
