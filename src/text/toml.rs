//! TOML to a tree.

use compact_str::ToCompactString;
use toml::de::{DeTable, DeValue};

use super::{Node, Problem, Value};

/// The offset of every line ending.
struct Lines(Vec<usize>);

pub fn parse(text: &str) -> Result<Node, Problem> {
    let lines = Lines(text.match_indices('\n').map(|(offset, _)| offset).collect());
    // The parser's full message shows the line, which may hold a token.
    let table = DeTable::parse(text).map_err(|error| {
        let line = error.span().map_or(0, |span| lines.at(span.start));
        Problem::new(format!("not valid TOML: {}", error.message())).on_line(line)
    })?;
    Ok(lines.node(0, &DeValue::Table(table.into_inner())))
}

impl Lines {
    fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|ending| *ending < offset) + 1
    }

    fn node(&self, offset: usize, value: &DeValue) -> Node {
        let value = match value {
            DeValue::String(text) => Value::Scalar(text.as_ref().into()),
            DeValue::Integer(number) => Value::Scalar(
                i128::from_str_radix(number.as_str(), number.radix())
                    .map_or_else(|_| number.to_compact_string(), |number| number.to_compact_string()),
            ),
            DeValue::Float(number) => Value::Scalar(number.as_str().into()),
            DeValue::Boolean(switch) => Value::Scalar(switch.to_compact_string()),
            DeValue::Datetime(time) => Value::Scalar(time.to_compact_string()),
            DeValue::Array(items) => {
                Value::List(items.iter().map(|item| self.node(item.span().start, item.get_ref())).collect())
            }
            DeValue::Table(table) => {
                let mut entries: Vec<_> = table.iter().collect();
                entries.sort_by_key(|(key, _)| key.span().start);
                let entries = entries
                    .into_iter()
                    .map(|(key, value)| (key.get_ref().as_ref().into(), self.node(key.span().start, value.get_ref())));
                Value::Table(entries.collect())
            }
        };
        Node { line: self.at(offset), value }
    }
}
