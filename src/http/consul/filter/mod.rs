//! Consul's filter language, as in `Service.Meta.env == prod and "v1" in Service.Tags`.
//!
//! `parse` turns the text into an expression. `condition` checks each of its comparisons against a
//! specimen of the entries, so that a mistake is refused even when there is nothing to filter, and
//! then applies it to real ones. An entry shows its fields through [`Record`].

mod condition;
mod literal;
mod parse;
mod syntax;
#[cfg(test)]
mod tests;
mod value;

use std::fmt;
use std::hash::{Hash, Hasher};

use self::condition::Condition;
use self::syntax::Expression;
pub use self::value::{Record, Value};

const MAX_LENGTH: usize = 8192;
const MAX_PATTERNS: usize = 16;
/// What one pass over a result may cost, in steps of some nanoseconds each.
const STEPS: u64 = 100_000_000;

pub struct Filter {
    text: String,
    expression: Expression<Condition>,
}

/// Why a filter is refused.
#[derive(Debug)]
pub struct Mistake {
    /// In bytes from the start of the text.
    at: usize,
    message: String,
}

/// A [`Mistake`] with its place counted in characters, from 1.
#[derive(Debug)]
pub struct Refusal {
    pub position: usize,
    message: String,
}

/// What is left of the work that one pass may do.
pub struct Budget(u64);

#[derive(Debug)]
pub struct TooCostly;

impl Filter {
    /// Each list and map of `specimen` must have an element.
    pub fn new(text: &str, specimen: &dyn Record) -> Result<Self, Refusal> {
        match compile(text, specimen) {
            Ok(expression) => Ok(Self { text: text.to_owned(), expression }),
            Err(Mistake { at, message }) => {
                Err(Refusal { position: text.char_indices().take_while(|(start, _)| *start < at).count() + 1, message })
            }
        }
    }

    pub fn admits(&self, entry: &dyn Record, budget: &mut Budget) -> Result<bool, TooCostly> {
        holds(&self.expression, entry, budget)
    }
}

fn compile(text: &str, specimen: &dyn Record) -> Result<Expression<Condition>, Mistake> {
    if text.len() > MAX_LENGTH {
        return Err(Mistake::new(MAX_LENGTH, format_args!("a filter may have {MAX_LENGTH} bytes; shorten it")));
    }
    let mut patterns = 0;
    parse::parse(text)?.try_map(&mut |comparison| {
        patterns += usize::from(comparison.test.is_pattern());
        if patterns > MAX_PATTERNS {
            let message = format!("a filter may have {MAX_PATTERNS} regular expressions; join some with |");
            return Err(Mistake::new(comparison.operator_at, message));
        }
        Condition::new(comparison, specimen)
    })
}

fn holds(expression: &Expression<Condition>, entry: &dyn Record, budget: &mut Budget) -> Result<bool, TooCostly> {
    match expression {
        Expression::Leaf(condition) => condition.holds(entry, budget),
        Expression::Not(inner) => Ok(!holds(inner, entry, budget)?),
        Expression::Any(alternatives) => any(alternatives, |one| holds(one, entry, budget)),
        Expression::All(parts) => Ok(!any(parts, |one| Ok(!holds(one, entry, budget)?))?),
    }
}

fn any<T>(
    items: impl IntoIterator<Item = T>,
    mut test: impl FnMut(T) -> Result<bool, TooCostly>,
) -> Result<bool, TooCostly> {
    for item in items {
        if test(item)? {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Hash for Filter {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

impl Mistake {
    fn new(at: usize, message: impl fmt::Display) -> Self {
        Self { at, message: message.to_string() }
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self(STEPS)
    }
}

impl Budget {
    fn spend(&mut self, steps: usize) -> Result<(), TooCostly> {
        self.0 = self.0.checked_sub(steps as u64).ok_or(TooCostly)?;
        Ok(())
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the filter is not valid at character {}: {}", self.position, self.message)
    }
}

impl fmt::Display for TooCostly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the filter costs too much on this many entries; put a cheap test first, or simplify it")
    }
}
