//! TOML to a tree.

use compact_str::ToCompactString;
use toml::de::{DeTable, DeValue};
use toml_parser::lexer::TokenKind;

use super::budget::Budget;
use super::lines::Lines;
use super::{Node, Problem, Value};

pub fn parse(text: &str) -> Result<Node, Problem> {
    count_tokens(text)?;
    // The parser's full message shows the line, which may hold a token.
    let table = DeTable::parse(text).map_err(|error| {
        let problem = Problem::new(format!("not valid TOML: {}", error.message()));
        match error.span() {
            Some(span) => problem.at(text, span.start),
            None => problem,
        }
    })?;
    Ok(node(&Lines::of(text), 0, &DeValue::Table(table.into_inner())))
}

/// The parser holds every token at once, spaces included, so they are counted before it runs.
fn count_tokens(text: &str) -> Result<(), Problem> {
    let (mut budget, mut last_word) = (Budget::default(), "");
    for token in toml_parser::Source::new(text).lex() {
        let (start, end) = (token.span().start(), token.span().end());
        budget.count_token().map_err(|problem| problem.at(text, start))?;
        match token.kind() {
            TokenKind::Equals => budget.count_key(std::mem::take(&mut last_word).trim_matches(['"', '\''])),
            TokenKind::Whitespace => {}
            _ => last_word = text.get(start..end).unwrap_or_default(),
        }
    }
    Ok(())
}

fn node(lines: &Lines, offset: usize, value: &DeValue) -> Node {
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
            Value::List(items.iter().map(|item| node(lines, item.span().start, item.get_ref())).collect())
        }
        DeValue::Table(table) => {
            let mut entries: Vec<_> = table.iter().collect();
            entries.sort_by_key(|(key, _)| key.span().start);
            let entries = entries
                .into_iter()
                .map(|(key, value)| (key.get_ref().as_ref().into(), node(lines, key.span().start, value.get_ref())));
            Value::Table(entries.collect())
        }
    };
    Node { line: lines.at(offset), value }
}
