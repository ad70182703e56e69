//! Reads a [`Node`] into any serde type. Keys and keywords match in any case and style, numbers
//! and booleans may be quoted, `null` is an absent key, and one value stands for a list of one.

use std::cell::RefCell;
use std::slice::Iter;

use compact_str::CompactString;
use serde::de::value::StrDeserializer;
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{Node, Problem, Value, nearest, same_key};

#[derive(Clone, Copy)]
struct Reader<'a> {
    node: &'a Node,
    /// Where unknown keys that resemble no known one are noted. Without it they are errors.
    strangers: Option<&'a RefCell<Vec<Problem>>>,
}

struct Items<'a>(Reader<'a>, Iter<'a, Node>);

struct Entries<'a> {
    parent: Reader<'a>,
    rest: Iter<'a, (CompactString, Node)>,
    current: Option<&'a (CompactString, Node)>,
    /// `None` for a map, whose keys are the user's own.
    fields: Option<&'static [&'static str]>,
}

impl Node {
    /// Any unknown key is an error.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        T::deserialize(Reader { node: self, strangers: None }).map_err(|problem| problem.on_line(self.line))
    }

    /// For another program's format, which may gain keys: only a likely typo is an error, and
    /// other unknown keys are added to `notes`.
    pub fn read_foreign<T: DeserializeOwned>(&self, notes: &mut Vec<Problem>) -> Result<T, Problem> {
        let strangers = RefCell::default();
        let result = T::deserialize(Reader { node: self, strangers: Some(&strangers) });
        notes.extend(strangers.into_inner());
        result.map_err(|problem| problem.on_line(self.line))
    }
}

impl<'a> Reader<'a> {
    fn scalar(self, what: &str) -> Result<&'a str, Problem> {
        match &self.node.value {
            Value::Scalar(text) => Ok(text),
            Value::Null => Ok(""),
            Value::List(_) => Err(Problem::new(format!("expected {what}, not a list"))),
            Value::Table(_) => Err(Problem::new(format!("expected {what}, not a table"))),
        }
    }

    fn entries(self, fields: Option<&'static [&'static str]>) -> Result<Entries<'a>, Problem> {
        let rest = match self.node.items() {
            [] => [].iter(),
            [Node { value: Value::Table(entries), .. }] => entries.iter(),
            [_] => return Err(Problem::new("expected a table of keys and values")),
            [_, second, ..] => return Err(second.problem("expected one table, not a list")),
        };
        Ok(Entries { parent: self, rest, current: None, fields })
    }
}

macro_rules! whole_numbers {
    ($($method:ident $visit:ident $kind:ty,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
            let text = self.scalar("a number")?;
            // Programs that have only floating point write 8080.0. "8.000" could be eight thousand.
            let digits = text.trim().strip_suffix(".0").unwrap_or(text.trim());
            let range = || format!("a whole number from {} to {}", <$kind>::MIN, <$kind>::MAX);
            visitor.$visit(digits.parse().map_err(|_| Problem::expected(range(), text))?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Problem;

    whole_numbers! {
        deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16,
        deserialize_u32 visit_u32 u32, deserialize_u64 visit_u64 u64,
        deserialize_i8 visit_i8 i8, deserialize_i16 visit_i16 i16,
        deserialize_i32 visit_i32 i32, deserialize_i64 visit_i64 i64,
    }

    serde::forward_to_deserialize_any! { char bytes byte_buf unit unit_struct tuple tuple_struct identifier }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match &self.node.value {
            Value::Null => visitor.visit_unit(),
            Value::Scalar(text) => visitor.visit_str(text),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Table(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_unit()
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let text = self.scalar("true or false")?;
        match text.trim().to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => visitor.visit_bool(true),
            "false" | "no" | "off" | "0" => visitor.visit_bool(false),
            _ => Err(Problem::expected("true or false", text)),
        }
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        self.deserialize_f64(visitor)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let text = self.scalar("a number")?;
        visitor.visit_f64(text.trim().parse().map_err(|_| Problem::expected("a number", text))?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_str(self.scalar("a string")?.trim())
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        if self.node.value == Value::Null { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_seq(Items(self, self.node.items().iter()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_map(self.entries(None)?)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        visitor.visit_map(self.entries(Some(fields))?)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        let text = self.scalar("a word")?;
        let variant = variants.iter().copied().find(|variant| same_key(variant, text));
        visitor.visit_enum(StrDeserializer::new(variant.unwrap_or(text)))
    }
}

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = Problem;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Problem> {
        let Some(node) = self.1.find(|node| node.value != Value::Null) else { return Ok(None) };
        seed.deserialize(Reader { node, ..self.0 }).map(Some).map_err(|problem| problem.on_line(node.line))
    }
}

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = Problem;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Problem> {
        for entry @ (key, node) in self.rest.by_ref().filter(|(_, node)| node.value != Value::Null) {
            let name = match self.fields {
                None => key.as_str(),
                Some(fields) => match (fields.iter().find(|field| same_key(field, key)), self.parent.strangers) {
                    (Some(field), _) => field,
                    (None, Some(strangers)) if nearest(key, fields.iter().copied()).is_none() => {
                        strangers.borrow_mut().push(node.problem("unknown key, ignored").under(key));
                        continue;
                    }
                    (None, _) => return Err(Problem::unknown_key(key, fields).on_line(node.line)),
                },
            };
            self.current = Some(entry);
            return seed
                .deserialize(StrDeserializer::<Problem>::new(name))
                .map(Some)
                .map_err(|problem| problem.on_line(node.line));
        }
        Ok(None)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Problem> {
        let (key, node) = self.current.take().ok_or_else(|| Problem::new("a value without a key"))?;
        seed.deserialize(Reader { node, ..self.parent }).map_err(|problem| problem.on_line(node.line).under(key))
    }
}
