//! The grammar. `or` binds loosest, then `and`, then `not`; a word needs white space around it.
//!
//! ```text
//! expression = term { "or" term }
//! term       = factor { "and" factor }
//! factor     = "not" factor | "(" expression ")" | comparison
//! comparison = selector ( "==" | "!=" | ["not"] "contains" | ["not"] "matches" ) value
//!            | selector "is" ["not"] "empty"
//!            | value ["not"] "in" selector
//! selector   = name { "." name | "[" string "]" }
//! value      = selector | number | string
//! ```

use super::syntax::{Comparison, Expression, Test, Word, dotted};
use super::{Mistake, literal};

const MAX_DEPTH: usize = 32;
const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];

/// What a comparison starts with. Only the operator after it tells what a bare name is.
enum Operand {
    Selector(Vec<Word>),
    Literal(Word),
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
}

pub fn parse(text: &str) -> Result<Expression<Comparison>, Mistake> {
    let mut parser = Parser { text, at: 0 };
    parser.space();
    let expression = parser.expression(0)?;
    parser.space();
    if parser.rest().is_empty() {
        Ok(expression)
    } else {
        Err(parser.expected("`and` or `or` between spaces, or the end"))
    }
}

impl<'a> Parser<'a> {
    fn expression(&mut self, depth: usize) -> Result<Expression<Comparison>, Mistake> {
        let mut terms = vec![self.term(depth)?];
        while self.operator(&["or"]) {
            terms.push(self.term(depth)?);
        }
        Ok(Expression::Any(terms))
    }

    fn term(&mut self, depth: usize) -> Result<Expression<Comparison>, Mistake> {
        let mut factors = vec![self.factor(depth)?];
        while self.operator(&["and"]) {
            factors.push(self.factor(depth)?);
        }
        Ok(Expression::All(factors))
    }

    fn factor(&mut self, depth: usize) -> Result<Expression<Comparison>, Mistake> {
        let start = self.at;
        if depth > MAX_DEPTH {
            return Err(Mistake::new(
                start,
                format_args!("parentheses and `not` may nest {MAX_DEPTH} deep; flatten it"),
            ));
        }
        if self.take("not") && self.space() {
            return match self.factor(depth + 1) {
                Ok(inner) => Ok(Expression::Not(Box::new(inner))),
                // No word is reserved, so `not in Tags` looks for a tag called `not`.
                Err(mistake) => {
                    self.at = start;
                    self.comparison().map(Expression::Leaf).map_err(|_| mistake)
                }
            };
        }
        self.at = start;
        if !self.take("(") {
            return self.comparison().map(Expression::Leaf);
        }
        self.space();
        let inner = self.expression(depth + 1)?;
        self.space();
        if self.take(")") { Ok(inner) } else { Err(self.expected("`and` or `or` between spaces, or `)`")) }
    }

    fn comparison(&mut self) -> Result<Comparison, Mistake> {
        let first = self.operand()?;
        let operator_at = self.text.len() - self.rest().trim_start_matches(SPACE).len();
        if let Some(is_negated) = self.negatable("in") {
            let (selector, test) = (self.selector()?, Test::Contains(first.into_value()));
            return Ok(Comparison { selector, test, is_negated, operator_at });
        }
        let Operand::Selector(selector) = first else {
            return Err(Mistake::new(operator_at, "write `in` or `not in` after a value, or put the field first"));
        };
        let (test, is_negated) = if let Some(is_negated) = self.negatable("contains") {
            (Test::Contains(self.operand()?.into_value()), is_negated)
        } else if let Some(is_negated) = self.negatable("matches") {
            (Test::Matches(self.operand()?.into_value()), is_negated)
        } else if self.words(&["is", "empty"]) {
            (Test::IsEmpty, false)
        } else if self.words(&["is", "not", "empty"]) {
            (Test::IsEmpty, true)
        } else {
            self.space();
            let is_negated = self.take("!=");
            if !is_negated && !self.take("==") {
                return Err(self.expected("`==`, `!=`, `in`, `contains`, `matches` or `is empty`"));
            }
            self.space();
            (Test::Equals(self.operand()?.into_value()), is_negated)
        };
        Ok(Comparison { selector, test, is_negated, operator_at })
    }

    fn operand(&mut self) -> Result<Operand, Mistake> {
        match self.rest().chars().next() {
            Some('"' | '`') => self.string().map(Operand::Literal),
            Some('-' | '0'..='9') => self.number().map(Operand::Literal),
            Some('a'..='z' | 'A'..='Z') => self.selector().map(Operand::Selector),
            _ => Err(self.expected("a field, a number, or a value in \"quotes\" or `backticks`")),
        }
    }

    fn selector(&mut self) -> Result<Vec<Word>, Mistake> {
        let mut names = vec![self.name()?];
        loop {
            if self.take(".") {
                names.push(self.name()?);
            } else if self.take("[") {
                self.space();
                names.push(self.string()?);
                self.space();
                if !self.take("]") {
                    return Err(self.expected("`]`"));
                }
            } else {
                return Ok(names);
            }
        }
    }

    fn name(&mut self) -> Result<Word, Mistake> {
        if !self.rest().starts_with(|first: char| first.is_ascii_alphabetic()) {
            return Err(self.expected("a name that starts with a letter; any other key is written [\"like-this\"]"));
        }
        let at = self.at;
        Ok(Word { text: self.take_while(|char| char.is_ascii_alphanumeric() || char == '_').to_owned(), at })
    }

    fn number(&mut self) -> Result<Word, Mistake> {
        let at = self.at;
        let text = self.take_while(|char| !SPACE.contains(&char) && char != ')');
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
        let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        if is_digits(whole) && is_digits(fraction) && (whole == "0" || !whole.starts_with('0')) {
            return Ok(Word { text: text.to_owned(), at });
        }
        Err(Mistake::new(at, "this is not a number; put it in quotes"))
    }

    /// As in Consul, the first quote ends a string, even after a backslash.
    fn string(&mut self) -> Result<Word, Mistake> {
        let at = self.at;
        let Some(quote) = ["\"", "`"].into_iter().find(|quote| self.take(quote)) else {
            return Err(self.expected("a key in quotes"));
        };
        let (quoted, _) = self.rest().split_once(quote).ok_or_else(|| Mistake::new(at, "close this quote"))?;
        self.at += quoted.len() + quote.len();
        let text = if quote == "`" { Some(quoted.replace('\r', "")) } else { literal::unescape(quoted) };
        let bad_escape = || Mistake::new(at, "this string has a line break or a bad escape; put it in `backticks`");
        Ok(Word { text: text.ok_or_else(bad_escape)?, at })
    }

    /// Takes `word` or `not word`, and tells whether it was the second.
    fn negatable(&mut self, word: &str) -> Option<bool> {
        if self.operator(&[word]) { Some(false) } else { self.operator(&["not", word]).then_some(true) }
    }

    /// As [`Self::words`], with space after the last one too.
    fn operator(&mut self, words: &[&str]) -> bool {
        self.all_or_nothing(|parser| parser.words(words) && parser.space())
    }

    /// Takes these words, each after some space.
    fn words(&mut self, words: &[&str]) -> bool {
        self.all_or_nothing(|parser| words.iter().all(|word| parser.space() && parser.take(word)))
    }

    fn all_or_nothing(&mut self, steps: impl FnOnce(&mut Self) -> bool) -> bool {
        let start = self.at;
        let is_taken = steps(self);
        if !is_taken {
            self.at = start;
        }
        is_taken
    }

    fn space(&mut self) -> bool {
        !self.take_while(|char| SPACE.contains(&char)).is_empty()
    }

    fn take(&mut self, text: &str) -> bool {
        let is_next = self.rest().starts_with(text);
        self.at += if is_next { text.len() } else { 0 };
        is_next
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let taken = self.rest().split(|char| !belongs(char)).next().unwrap_or_default();
        self.at += taken.len();
        taken
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn expected(&self, what: &str) -> Mistake {
        Mistake::new(self.at, format_args!("expected {what}"))
    }
}

impl Operand {
    fn into_value(self) -> Word {
        match self {
            Self::Literal(word) => word,
            Self::Selector(names) => Word { text: dotted(&names), at: names.first().map_or(0, |first| first.at) },
        }
    }
}
