//! A parsed document, whatever its format was.

use compact_str::CompactString;

use super::{Problem, same_key};

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// Counted from 1; 0 for a value that is not from a file. A table's entry has its key's line.
    pub line: usize,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    /// A string, number or boolean as it was spelled. The type that reads it decides which it is,
    /// so `"80"` is a good port and `1.10` a good version.
    Scalar(CompactString),
    List(Vec<Node>),
    /// In the file's order.
    Table(Vec<(CompactString, Node)>),
}

impl Node {
    pub fn scalar(text: &str) -> Self {
        Self { line: 0, value: Value::Scalar(text.into()) }
    }

    pub fn empty_table() -> Self {
        Self { line: 0, value: Value::Table(Vec::new()) }
    }

    pub fn as_str(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar(text) => Some(text),
            _ => None,
        }
    }

    /// A list's items. Any other value stands for a list of itself.
    pub fn items(&self) -> &[Self] {
        match &self.value {
            Value::Null => &[],
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// A table's entries; none for any other value.
    pub fn entries(&self) -> &[(CompactString, Self)] {
        match &self.value {
            Value::Table(entries) => entries,
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|(own, _)| same_key(own, key)).map(|(_, node)| node)
    }

    /// By a dotted path such as `dns.soa.retry`.
    pub fn find(&self, path: &str) -> Option<&Self> {
        path.split('.').try_fold(self, Self::get)
    }

    /// Removes an entry, which leaves the rest for a type that does not know it.
    pub fn take(&mut self, key: &str) -> Option<Self> {
        let Value::Table(entries) = &mut self.value else { return None };
        let position = entries.iter().position(|(own, _)| same_key(own, key))?;
        Some(entries.remove(position).1)
    }

    pub fn problem(&self, message: impl std::fmt::Display) -> Problem {
        Problem::new(message).on_line(self.line)
    }
}
