//! One comparison: whether it suits its field, and whether an entry meets it.

use regex_lite::{Regex, RegexBuilder};

use super::syntax::{Comparison, Test, Word, dotted};
use super::{Budget, Mistake, Record, TooCostly, Value, any, literal};

/// The limits on a compiled regular expression that are tried in turn, in bytes. The first that
/// it fits is all that the library tells of its size.
const PATTERN_SIZES: [usize; 5] = [256, 1 << 10, 4 << 10, 16 << 10, 64 << 10];
/// About what one state of it takes. At worst, each byte of a text visits each state.
const STATE_SIZE: usize = 64;
/// What following one name of a selector costs.
const FIELD_STEPS: usize = 8;

pub struct Condition {
    selector: Vec<String>,
    predicate: Predicate,
    is_negated: bool,
}

enum Predicate {
    IsText(String),
    IsNumber(i64),
    IsFlag(bool),
    /// A part of a text, an element of a list, or a key of a map.
    Contains(String),
    Matches {
        pattern: Regex,
        states: usize,
    },
    IsEmpty,
}

impl Condition {
    pub fn new(comparison: Comparison, specimen: &dyn Record) -> Result<Self, Mistake> {
        let Comparison { selector, test, is_negated, operator_at } = comparison;
        let mut field = Value::Record(specimen);
        for (position, name) in selector.iter().enumerate() {
            field = specimen_of(field, name, &selector[..position])?;
        }
        let predicate = match (test, &field) {
            (Test::Equals(value), Value::Text(_)) => Predicate::IsText(value.text),
            (Test::Equals(value), Value::Number(_)) => {
                Predicate::IsNumber(read(&value, literal::number, "a whole number")?)
            }
            (Test::Equals(value), Value::Flag(_)) => Predicate::IsFlag(read(&value, literal::flag, "true or false")?),
            (Test::Contains(value), Value::Text(_) | Value::Texts(_) | Value::Map(_)) => {
                Predicate::Contains(value.text)
            }
            (Test::Matches(value), Value::Text(_)) => pattern(&value)?,
            (Test::IsEmpty, Value::Texts(_) | Value::Records(_) | Value::Map(_)) => Predicate::IsEmpty,
            _ => return Err(Mistake::new(operator_at, format_args!("{} {}", dotted(&selector), usage(&field)))),
        };
        Ok(Self { selector: selector.into_iter().map(|name| name.text).collect(), predicate, is_negated })
    }

    pub fn holds(&self, entry: &dyn Record, budget: &mut Budget) -> Result<bool, TooCostly> {
        self.holds_at(Value::Record(entry), &self.selector, budget)
    }

    fn holds_at(&self, value: Value<'_>, path: &[String], budget: &mut Budget) -> Result<bool, TooCostly> {
        budget.spend(FIELD_STEPS + value.len())?;
        let Some((name, rest)) = path.split_first() else {
            return Ok(self.predicate.holds(&value, budget)? != self.is_negated);
        };
        match value {
            Value::Record(record) => record.field(name).map_or(Ok(false), |field| self.holds_at(field, rest, budget)),
            // One element is enough, also for a negated comparison.
            Value::Records(records) => any(records, |record| self.holds_at(Value::Record(record), path, budget)),
            Value::Map(pairs) => match pairs.into_iter().find(|(key, _)| key == name) {
                Some((_, value)) => self.holds_at(value, rest, budget),
                None => Ok(self.holds_without_key()),
            },
            _ => Ok(false),
        }
    }

    fn holds_without_key(&self) -> bool {
        match self.predicate {
            // Odd, but Consul lets a missing key pass both `matches` and `not matches`.
            Predicate::Matches { .. } => true,
            _ => self.is_negated,
        }
    }
}

impl Predicate {
    fn holds(&self, value: &Value<'_>, budget: &mut Budget) -> Result<bool, TooCostly> {
        Ok(match (self, value) {
            (Self::IsText(wanted), Value::Text(text)) => text == wanted,
            (Self::IsNumber(wanted), Value::Number(number)) => number == wanted,
            (Self::IsFlag(wanted), Value::Flag(flag)) => flag == wanted,
            (Self::Contains(wanted), Value::Text(text)) => text.contains(wanted),
            (Self::Contains(wanted), Value::Texts(texts)) => texts.iter().any(|text| text == wanted),
            (Self::Contains(wanted), Value::Map(pairs)) => pairs.iter().any(|(key, _)| key == wanted),
            (Self::Matches { pattern, states }, Value::Text(text)) => {
                budget.spend((text.len() + 1).saturating_mul(*states))?;
                pattern.is_match(text)
            }
            (Self::IsEmpty, value) => value.len() == 0,
            _ => false,
        })
    }
}

/// The field `name` of `parent`, which `path` leads to.
fn specimen_of<'a>(parent: Value<'a>, name: &Word, path: &[Word]) -> Result<Value<'a>, Mistake> {
    let field = match parent {
        Value::Record(record) => record.field(&name.text),
        Value::Records(records) => records.first().and_then(|record| record.field(&name.text)),
        Value::Map(pairs) => pairs.into_iter().next().map(|(_, value)| value),
        _ => None,
    };
    let owner = if path.is_empty() { "an entry of this route".to_owned() } else { dotted(path) };
    let message = match field {
        None => format!("{owner} has no field {:?} to select; spell it as the reply does", name.text),
        Some(Value::NotKept) => format!("keyway does not keep {:?} of {owner}; send this filter to Consul", name.text),
        Some(field) => return Ok(field),
    };
    Err(Mistake::new(name.at, message))
}

fn read<T>(value: &Word, reader: fn(&str) -> Option<T>, remedy: &str) -> Result<T, Mistake> {
    reader(&value.text).ok_or_else(|| Mistake::new(value.at, format_args!("write {remedy} for this field")))
}

fn pattern(value: &Word) -> Result<Predicate, Mistake> {
    let mut cause = String::new();
    for size in PATTERN_SIZES {
        match RegexBuilder::new(&value.text).size_limit(size).build() {
            Ok(pattern) => return Ok(Predicate::Matches { pattern, states: size / STATE_SIZE }),
            Err(error) => cause = error.to_string(),
        }
    }
    Err(Mistake::new(value.at, format_args!("mend or simplify this regular expression: {cause}")))
}

fn usage(field: &Value<'_>) -> &'static str {
    match field {
        Value::Text(_) => "is text; use `==`, `!=`, `contains` or `matches`",
        Value::Number(_) => "is a number; use `==` or `!=`",
        Value::Flag(_) => "is true or false; use `==` or `!=`",
        Value::Texts(_) => "is a list; use `contains` or `is empty`",
        Value::Map(_) => "is a map; use `contains` or `is empty`, or select a key of it",
        Value::Records(_) => "is a list; use `is empty`, or select a field of its elements",
        Value::Record(_) | Value::NotKept => "has fields; select one of them",
    }
}
