//! JSON to a tree. Comments and trailing commas, which hand-edited files have, are allowed.

use std::borrow::Cow;

use compact_str::ToCompactString;
use jsonc_parser::ast::Value as Json;
use jsonc_parser::common::Ranged;
use jsonc_parser::errors::{ParseError, ParseErrorKind};
use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, ParseOptions, Scanner, ScannerOptions, parse_to_ast};

use super::budget::Budget;
use super::lines::Lines;
use super::pieces::{List, Sign};
use super::{Node, Problem, Value};

const ENDS_EARLY: &str = "the JSON ends too early: complete the file, or close its open brackets";

pub fn parse(text: &str) -> Result<Node, Problem> {
    let text = scan(text)?;
    // A missing comma or quote may be a slip that changes the meaning, and 0x50 is no decimal number.
    let options = ParseOptions {
        allow_missing_commas: false,
        allow_loose_object_property_names: false,
        allow_hexadecimal_numbers: false,
        ..ParseOptions::default()
    };
    let parsed = parse_to_ast(&text, &CollectOptions::default(), &options).map_err(|error| problem(&error, &text))?;
    Ok(parsed.value.map_or(Node { line: 1, ..Node::empty_table() }, |root| node(root, &Lines::of(&text))))
}

/// The whole document if it is a list, or else the first entry with a wanted key.
pub fn find_list(text: &str, is_wanted: fn(&str) -> bool) -> Option<List> {
    let text = scan(text).ok()?;
    let mut scanner = Scanner::new(&text, &ScannerOptions::default());
    let tokens = std::iter::from_fn(|| Some((scanner.scan().ok()??, scanner.token_start())));
    let mut tokens = tokens.filter(|(token, _)| !matches!(token, Token::CommentLine(_) | Token::CommentBlock(_)));
    let sign = |token: &Token| match token {
        Token::OpenBrace | Token::OpenBracket => Sign::Opens,
        Token::CloseBrace | Token::CloseBracket => Sign::Closes,
        Token::Comma => Sign::Comma,
        _ => Sign::Other,
    };

    let (mut key, mut depth) = (None, 0_usize);
    let mut last_string = Cow::default();
    loop {
        match tokens.next()?.0 {
            Token::OpenBracket if depth == 0 || key.is_some() => break,
            _ if key.is_some() => return None,
            Token::String(string) => last_string = string,
            Token::Colon if depth == 1 && is_wanted(&last_string) => key = Some(last_string.as_ref().into()),
            Token::OpenBrace | Token::OpenBracket => depth += 1,
            Token::CloseBrace | Token::CloseBracket => depth = depth.checked_sub(1)?,
            _ => {}
        }
    }
    let items = List::items_in_brackets(tokens.map(|(token, offset)| (sign(&token), offset)))?;
    Some(List { key, items, frame: ("[", "]") })
}

/// Counts the tokens, and blanks `#` comments, which the parser does not know. Stops at a string
/// that runs past its line, where the parser would blame a later line for the missing quote.
fn scan(text: &str) -> Result<Cow<'_, str>, Problem> {
    let mut blanked = Cow::Borrowed(text);
    let (mut budget, mut last_string) = (Budget::default(), Cow::default());
    let mut origin = 0;
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    loop {
        let token = scanner.scan();
        let (start, end) = (origin + scanner.token_start(), origin + scanner.token_end());
        budget.count_token().map_err(|problem| problem.at(text, start))?;
        match token {
            _ if text[start..].starts_with('#') => {
                origin = text[start..].find('\n').map_or(text.len(), |length| start + length);
                blanked.to_mut().replace_range(start..origin, &" ".repeat(origin - start));
                scanner = Scanner::new(&text[origin..], &ScannerOptions::default());
            }
            Ok(Some(Token::String(_))) if text[start..end].contains('\n') => {
                return Err(Problem::new("not valid JSON: close the string on its line").at(text, start));
            }
            Ok(Some(Token::String(string))) => last_string = string,
            Ok(Some(Token::Colon)) => budget.count_key(&last_string),
            Ok(Some(_)) => {}
            Ok(None) | Err(_) => return Ok(blanked),
        }
    }
}

fn problem(error: &ParseError, text: &str) -> Problem {
    use ParseErrorKind::{ExpectedComma, UnterminatedArray, UnterminatedObject};
    let from_error = text.get(error.range().start..).unwrap_or_default().trim_start();
    let is_unclosed = matches!(error.kind(), UnterminatedArray | UnterminatedObject);
    let is_cut_in_a_string = from_error.starts_with('"') && from_error.matches('"').count() == 1;
    if is_unclosed || is_cut_in_a_string || from_error.is_empty() {
        return Problem::new(ENDS_EARLY).at(text, text.trim_end().len());
    }
    let offset = text.len() - from_error.len();
    let column = text[..offset].chars().rev().take_while(|c| *c != '\n').count() + 1;
    let cause = match error.kind() {
        ExpectedComma => "expected a comma before this".to_owned(),
        other => other.to_string().to_lowercase(),
    };
    Problem::new(format!("not valid JSON at column {column}: {cause}; check the commas and quotes")).at(text, offset)
}

fn node(json: Json, lines: &Lines) -> Node {
    let line = lines.at(json.start());
    let value = match json {
        Json::NullKeyword(_) => Value::Null,
        Json::BooleanLit(switch) => Value::Scalar(switch.value.to_compact_string()),
        Json::NumberLit(number) => Value::Scalar(number.value.into()),
        Json::StringLit(string) => Value::Scalar(string.value.as_ref().into()),
        Json::Array(list) => Value::List(list.elements.into_iter().map(|item| node(item, lines)).collect()),
        Json::Object(object) => {
            let entries = object.properties.into_iter().map(|property| {
                let line = lines.at(property.range.start);
                (property.name.as_str().into(), Node { line, ..node(property.value, lines) })
            });
            Value::Table(entries.collect())
        }
    };
    Node { line, value }
}
