//! TOML to a tree.

use compact_str::ToCompactString;
use toml::de::{DeTable, DeValue};
use toml_parser::lexer::{Token, TokenKind};

use super::budget::Budget;
use super::lines::Lines;
use super::pieces::{List, Sign};
use super::{Node, Problem, Value};

/// So many tokens from the start of a statement show what it is: `[`, `[`, a name, and a dot or `]`.
const TELLING_TOKENS: usize = 4;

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

/// The first wanted key at the top level, as `key = [...]` or as `[[key]]` tables.
pub fn find_list(text: &str, is_wanted: fn(&str) -> bool) -> Option<List> {
    count_tokens(text).ok()?;
    let is_blank = |token: &Token| matches!(token.kind(), TokenKind::Whitespace | TokenKind::Comment);
    let mut tokens = toml_parser::Source::new(text).lex().filter(|token| !is_blank(token));
    let (mut tables, mut statement, mut depth) = (Tables::default(), Vec::new(), 0_usize);
    while let Some(token) = tokens.next() {
        match sign(token) {
            Sign::Opens => depth += 1,
            Sign::Closes => depth = depth.checked_sub(1)?,
            Sign::Comma | Sign::Other => {}
        }
        if depth == 0 && matches!(token.kind(), TokenKind::Newline | TokenKind::Eof) {
            if statement.first().map(Token::kind) == Some(TokenKind::LeftSquareBracket) {
                tables.read_header(text, &statement, is_wanted)?;
            }
            statement.clear();
        } else if statement.len() < TELLING_TOKENS {
            statement.push(token);
        }
        if let [key, equals, bracket] = statement[..]
            && (equals.kind(), bracket.kind()) == (TokenKind::Equals, TokenKind::LeftSquareBracket)
            && let Some(key) = bare_word(text, key).filter(|key| !tables.has_header && is_wanted(key))
        {
            let tokens = tokens.filter(|token| token.kind() != TokenKind::Newline);
            let items = List::items_in_brackets(tokens.map(|token| (sign(token), token.span().start())))?;
            return Some(List { key: Some(key.into()), items, frame: ("list = [", "]") });
        }
    }
    Some(List { key: Some(tables.key?.into()), items: tables.items, frame: ("", "") })
}

/// The `[[key]]` tables so far, each with the tables beneath it.
#[derive(Default)]
struct Tables<'a> {
    key: Option<&'a str>,
    /// The last one runs to the end of the text until some other table starts.
    items: Vec<std::ops::Range<usize>>,
    has_header: bool,
}

impl<'a> Tables<'a> {
    /// `None` if the header might add to an item that has ended.
    fn read_header(&mut self, text: &'a str, header: &[Token], is_wanted: fn(&str) -> bool) -> Option<()> {
        self.has_header = true;
        let is_item = header.get(1)?.kind() == TokenKind::LeftSquareBracket;
        let [name, after, ..] = header.get(1 + usize::from(is_item)..)? else { return None };
        let name = bare_word(text, *name)?;
        let is_ours = self.key.map_or_else(|| is_wanted(name), |key| key == name);
        let open = self.items.last_mut().filter(|last| last.end == text.len());
        if is_ours && (after.kind() == TokenKind::Dot || !is_item) {
            return open.map(drop);
        }
        let start = header.first()?.span().start();
        if let Some(open) = open {
            open.end = start;
        }
        if is_ours {
            self.key = Some(name);
            self.items.push(start..text.len());
        }
        Some(())
    }
}

fn bare_word(text: &str, token: Token) -> Option<&str> {
    text.get(token.span().start()..token.span().end()).filter(|_| token.kind() == TokenKind::Atom)
}

fn sign(token: Token) -> Sign {
    match token.kind() {
        TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => Sign::Opens,
        TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => Sign::Closes,
        TokenKind::Comma => Sign::Comma,
        _ => Sign::Other,
    }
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
