//! HCL to a tree. Consul reads version 1 of the language, with quoted keys in blocks and several
//! keys on a line. The parsers on offer are for version 2, which forbids both.

use compact_str::CompactString;

use super::budget::Budget;
use super::pieces::List;
use super::{Node, Problem, Value};

const MAX_DEPTH: usize = 64;

struct Parser<'a> {
    rest: &'a str,
    line: usize,
    budget: Budget,
}

pub fn parse(text: &str) -> Result<Node, Problem> {
    // HCL takes JSON as it is.
    if text.trim_start().starts_with('{') {
        return super::json::parse(text);
    }
    Ok(Node { line: 1, value: Parser { rest: text, line: 1, budget: Budget::default() }.table(None, 0)? })
}

/// The first wanted key at the top level, as `key = [...]` or as `key { ... }` blocks.
pub fn find_list(text: &str, is_wanted: fn(&str) -> bool) -> Option<List> {
    if text.trim_start().starts_with('{') {
        return super::json::find_list(text, is_wanted);
    }
    let mut parser = Parser { rest: text, line: 1, budget: Budget::default() };
    let next_offset = |parser: &mut Parser<'_>| {
        parser.peek();
        text.len() - parser.rest.len()
    };
    let (mut list_key, mut items) = (None, Vec::new());
    while parser.peek().is_some() {
        let mut ahead = Parser { budget: Budget::default(), ..parser };
        let key = ahead.word().ok()?;
        if list_key.is_none() && is_wanted(&key) && ahead.eat('=') && ahead.eat('[') {
            while !ahead.eat(']') {
                let start = next_offset(&mut ahead);
                ahead.value(2).ok()?;
                ahead.eat(',');
                items.push(start..next_offset(&mut ahead));
            }
            return Some(List { key: Some(key), items, frame: ("list = [", "]") });
        }
        let start = next_offset(&mut parser);
        let is_block = matches!(parser.entry(0).ok()?.1.value, Value::Table(_));
        parser.eat(',');
        if list_key.as_ref().map_or_else(|| is_wanted(&key), |list_key| *list_key == key) {
            list_key = Some(is_block.then_some(key)?);
            items.push(start..next_offset(&mut parser));
        }
    }
    Some(List { key: Some(list_key?), items, frame: ("", "") })
}

impl<'a> Parser<'a> {
    fn fail<T>(&self, cause: &str) -> Result<T, Problem> {
        Err(Problem::new(format!("not valid HCL: {cause}")).on_line(self.line))
    }

    /// A key or a value, with the punctuation that follows it.
    fn count_token(&mut self) -> Result<(), Problem> {
        self.budget.count_token().and_then(|()| self.budget.count_token()).map_err(|problem| problem.on_line(self.line))
    }

    fn advance(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at_checked(length).unwrap_or((self.rest, ""));
        self.line += taken.matches('\n').count();
        self.rest = rest;
        taken
    }

    fn rest_of_line(&mut self) -> &'a str {
        self.advance(self.rest.find('\n').map_or(self.rest.len(), |end| end + 1))
    }

    /// The next character that is neither space nor comment.
    fn peek(&mut self) -> Option<char> {
        loop {
            self.advance(self.rest.len() - self.rest.trim_start().len());
            if self.rest.starts_with('#') || self.rest.starts_with("//") {
                self.rest_of_line();
            } else if let Some(end) = self.rest.strip_prefix("/*").and_then(|inside| inside.find("*/")) {
                self.advance(end + 4);
            } else {
                return self.rest.chars().next();
            }
        }
    }

    fn eat(&mut self, wanted: char) -> bool {
        let is_next = self.peek() == Some(wanted);
        self.advance(usize::from(is_next));
        is_next
    }

    fn table(&mut self, closer: Option<char>, depth: usize) -> Result<Value, Problem> {
        let mut entries = Vec::new();
        while self.peek() != closer {
            if self.rest.is_empty() {
                return self.fail("the file ends too early; close the open block with }");
            }
            entries.push(self.entry(depth)?);
            self.eat(',');
        }
        self.advance(1);
        Ok(Value::Table(gather_blocks(entries)))
    }

    /// `key = value`, `key { ... }` or `key "label" { ... }`.
    fn entry(&mut self, depth: usize) -> Result<(CompactString, Node), Problem> {
        let (line, key) = (self.line, self.word()?);
        self.budget.count_key(&key);
        self.count_token()?;
        let value = if self.eat('=') || self.eat(':') || self.peek() == Some('{') {
            self.value(depth + 1)?.value
        } else if self.line == line && depth < MAX_DEPTH {
            Value::Table(vec![self.entry(depth + 1)?])
        } else {
            self.line = line;
            return self.fail("expected = or { after the key");
        };
        Ok((key, Node { line, value }))
    }

    fn value(&mut self, depth: usize) -> Result<Node, Problem> {
        self.peek();
        self.count_token()?;
        let line = self.line;
        let value = if depth > MAX_DEPTH {
            return self.fail("it is nested too deeply");
        } else if self.eat('{') {
            self.table(Some('}'), depth)?
        } else if self.eat('[') {
            let mut items = Vec::new();
            while !self.eat(']') {
                items.push(self.value(depth + 1)?);
                self.eat(',');
            }
            Value::List(items)
        } else if self.rest.starts_with("<<") {
            self.heredoc()?
        } else {
            Value::Scalar(self.word()?)
        };
        Ok(Node { line, value })
    }

    fn heredoc(&mut self) -> Result<Value, Problem> {
        let marker = self.rest_of_line().trim_start_matches(['<', '-']).trim();
        let mut text = CompactString::default();
        loop {
            match self.rest_of_line() {
                "" => return self.fail("the file ends inside a << text; add its closing line"),
                line if line.trim() == marker => return Ok(Value::Scalar(text)),
                line => text.push_str(line),
            }
        }
    }

    /// A quoted string, or a bare name or number.
    fn word(&mut self) -> Result<CompactString, Problem> {
        if self.peek() == Some('"') {
            let length = string_length(self.rest.as_bytes());
            let Some(Ok(text)) = self.rest.get(..length).map(|text| serde_json::from_str(&text.replace('\t', "\\t")))
            else {
                return self.fail("close the string on its line, and write a backslash as \\\\");
            };
            self.advance(length);
            return Ok(text);
        }
        match self.rest.find(|c: char| !c.is_alphanumeric() && !"_-+.".contains(c)).unwrap_or(self.rest.len()) {
            0 => self.fail("expected a key or a value; put text in double quotes"),
            length => Ok(self.advance(length).into()),
        }
    }
}

/// With both quotes.
fn string_length(from_quote: &[u8]) -> usize {
    let mut length = 1;
    while let Some(byte) = from_quote.get(length) {
        length += if *byte == b'\\' { 2 } else { 1 };
        if *byte == b'"' {
            break;
        }
    }
    length
}

/// Makes one list of the blocks that share a name.
fn gather_blocks(entries: Vec<(CompactString, Node)>) -> Vec<(CompactString, Node)> {
    let mut gathered: Vec<(CompactString, Node)> = Vec::new();
    let mut positions = foldhash::HashMap::default();
    for (key, node) in entries {
        let is_block = matches!(node.value, Value::Table(_));
        let position = if is_block { *positions.entry(key.clone()).or_insert(gathered.len()) } else { gathered.len() };
        match gathered.get_mut(position) {
            None => gathered.push((key, node)),
            Some((_, Node { value: Value::List(blocks), .. })) => blocks.push(node),
            Some((_, first)) => first.value = Value::List(vec![first.clone(), node]),
        }
    }
    gathered
}
