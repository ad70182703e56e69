//! JSON to a tree. Comments and trailing commas, which hand-edited files have, are allowed.

use std::cell::Cell;
use std::{fmt, io};

use compact_str::{CompactString, ToCompactString};
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{Node, Problem, Value};

/// serde_json tells no positions of values, but it reads byte by byte, so its reader knows them.
struct Cursor<'a> {
    bytes: &'a [u8],
    offset: Cell<usize>,
    line: Cell<usize>,
    /// The line of the last byte that was not white space.
    token_line: Cell<usize>,
}

pub fn parse(text: &str) -> Result<Node, Problem> {
    let bytes = without_extras(text);
    if bytes.trim_ascii().is_empty() {
        return Ok(Node { line: 1, ..Node::empty_table() });
    }
    let cursor = Cursor { bytes: &bytes, offset: 0.into(), line: 1.into(), token_line: 1.into() };
    let mut parser = serde_json::Deserializer::from_reader(&cursor);
    cursor.deserialize(&mut parser).and_then(|node| parser.end().map(|()| node)).map_err(|error| {
        let text = error.to_string();
        let cause = text.split(" at line ").next().unwrap_or_default();
        let message = match error.is_eof() {
            true => "the JSON ends too early: complete the file, or close its open brackets".to_owned(),
            false => format!("not valid JSON at column {}: {cause}; check the commas and quotes", error.column()),
        };
        Problem::new(message).on_line(cursor.token_line.get())
    })
}

/// Overwrites comments and trailing commas with spaces, which keeps every position.
fn without_extras(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    let (mut at, mut comma) = (0, None);
    while let Some(rest @ [first, ..]) = text.as_bytes().get(at..) {
        let comment = match rest {
            [b'/', b'/', ..] | [b'#', ..] => Some(rest.iter().take_while(|byte| **byte != b'\n').count()),
            [b'/', b'*', inside @ ..] => inside.windows(2).position(|pair| pair == b"*/").map(|end| end + 4),
            _ => None,
        };
        let blank = match (comment, first) {
            (Some(length), _) => at..at + length,
            (None, b']' | b'}') => comma.take().map_or(0..0, |comma| comma..comma + 1),
            (None, b'/') => break,
            (None, _) if first.is_ascii_whitespace() => 0..0,
            (None, _) => {
                comma = (*first == b',').then_some(at);
                0..0
            }
        };
        bytes.get_mut(blank).into_iter().flatten().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
        at += comment.unwrap_or_else(|| if *first == b'"' { string_length(rest) } else { 1 });
    }
    bytes
}

/// With both quotes.
pub(super) fn string_length(from_quote: &[u8]) -> usize {
    let mut length = 1;
    while let Some(byte) = from_quote.get(length) {
        length += if *byte == b'\\' { 2 } else { 1 };
        if *byte == b'"' {
            break;
        }
    }
    length
}

impl io::Read for &Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (Some(slot), Some(&byte)) = (buffer.first_mut(), self.bytes.get(self.offset.get())) else { return Ok(0) };
        *slot = byte;
        self.offset.update(|offset| offset + 1);
        if byte == b'\n' {
            self.line.update(|line| line + 1);
        } else if !byte.is_ascii_whitespace() {
            self.token_line.set(self.line.get());
        }
        Ok(1)
    }
}

impl Cursor<'_> {
    fn node<E>(&self, value: Value) -> Result<Node, E> {
        Ok(Node { line: self.token_line.get(), value })
    }

    /// The number just read, as it was spelled. The parser may have looked one byte past it.
    fn number<E>(&self) -> Result<Node, E> {
        let read = self.bytes.get(..self.offset.get()).unwrap_or_default();
        let mut words = read.rsplit(|byte| !byte.is_ascii_digit() && !b"+-.eE".contains(byte));
        self.node(Value::Scalar(CompactString::from_utf8_lossy(
            words.find(|word| !word.is_empty()).unwrap_or_default(),
        )))
    }
}

impl<'de> DeserializeSeed<'de> for &Cursor<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Node, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &Cursor<'_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        self.node(Value::Null)
    }

    fn visit_bool<E>(self, switch: bool) -> Result<Node, E> {
        self.node(Value::Scalar(switch.to_compact_string()))
    }

    fn visit_u64<E>(self, _: u64) -> Result<Node, E> {
        self.number()
    }

    fn visit_i64<E>(self, _: i64) -> Result<Node, E> {
        self.number()
    }

    fn visit_f64<E>(self, _: f64) -> Result<Node, E> {
        self.number()
    }

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        self.node(Value::Scalar(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        let (line, mut items) = (self.token_line.get(), Vec::new());
        while let Some(item) = list.next_element_seed(self)? {
            items.push(item);
        }
        items.shrink_to_fit();
        Ok(Node { line, value: Value::List(items) })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Node, A::Error> {
        let (line, mut entries) = (self.token_line.get(), Vec::new());
        while let Some(key) = object.next_key()? {
            let line = self.token_line.get();
            entries.push((key, Node { line, ..object.next_value_seed(self)? }));
        }
        entries.shrink_to_fit();
        Ok(Node { line, value: Value::Table(entries) })
    }
}
