//! A filter as it is written.

use super::Mistake;

pub enum Expression<T> {
    Leaf(T),
    Not(Box<Self>),
    Any(Vec<Self>),
    All(Vec<Self>),
}

pub struct Comparison {
    pub selector: Vec<Word>,
    pub test: Test,
    pub is_negated: bool,
    pub operator_at: usize,
}

pub enum Test {
    Equals(Word),
    Contains(Word),
    Matches(Word),
    IsEmpty,
}

/// A name or a value, without quotes, and where it starts.
pub struct Word {
    pub text: String,
    pub at: usize,
}

pub fn dotted(names: &[Word]) -> String {
    names.iter().map(|name| name.text.as_str()).collect::<Vec<_>>().join(".")
}

impl Test {
    pub fn is_pattern(&self) -> bool {
        matches!(self, Self::Matches(_))
    }
}

impl<T> Expression<T> {
    pub fn try_map<U>(self, convert: &mut impl FnMut(T) -> Result<U, Mistake>) -> Result<Expression<U>, Mistake> {
        Ok(match self {
            Self::Leaf(leaf) => Expression::Leaf(convert(leaf)?),
            Self::Not(inner) => Expression::Not(Box::new(inner.try_map(convert)?)),
            Self::Any(all) => {
                Expression::Any(all.into_iter().map(|one| one.try_map(convert)).collect::<Result<_, _>>()?)
            }
            Self::All(all) => {
                Expression::All(all.into_iter().map(|one| one.try_map(convert)).collect::<Result<_, _>>()?)
            }
        })
    }
}
