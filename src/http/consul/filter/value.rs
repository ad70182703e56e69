//! How an entry shows its fields to a filter.

use crate::catalog::Text;

pub trait Record {
    /// `None` if there is no such field.
    fn field(&self, name: &str) -> Option<Value<'_>>;
}

pub enum Value<'a> {
    Text(&'a str),
    Number(i64),
    Flag(bool),
    Texts(&'a [Text]),
    Record(&'a dyn Record),
    Records(Vec<&'a dyn Record>),
    Map(Vec<(&'a str, Value<'a>)>),
    /// Consul has the field and keyway does not. Taking it for empty would drop entries that match.
    NotKept,
}

impl<'a> Value<'a> {
    pub fn records(records: &'a [impl Record]) -> Self {
        Self::Records(records.iter().map(|record| record as &dyn Record).collect())
    }

    /// The number of elements of a list or map, or of bytes of a text.
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Texts(texts) => texts.len(),
            Self::Records(records) => records.len(),
            Self::Map(pairs) => pairs.len(),
            Self::Number(_) | Self::Flag(_) | Self::Record(_) | Self::NotKept => 0,
        }
    }
}
