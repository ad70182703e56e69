//! What is wrong with a document, and where.

use std::fmt;
use std::path::Path;

use serde::de::{Expected, Unexpected};

use super::{is_secret, nearest, printable};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// 0 until it is known.
    line: usize,
    /// The innermost first.
    keys: Vec<String>,
    message: String,
    /// What to say instead if the value turns out to be a secret.
    without_value: Option<String>,
}

impl Problem {
    /// `message` must quote no value.
    pub fn new(message: impl fmt::Display) -> Self {
        Self { line: 0, keys: Vec::new(), message: message.to_string(), without_value: None }
    }

    /// A value is not what its key takes.
    pub fn expected(what: impl fmt::Display, found: &str) -> Self {
        let plain = format!("expected {what}");
        let found: String = without_credentials(found).chars().take(80).collect();
        Self { without_value: Some(plain.clone()), ..Self::new(format!("{plain}, not {found:?}")) }
    }

    pub fn unknown_key(key: &str, known: &[&str]) -> Self {
        let containing =
            || known.iter().copied().find(|known| key.len() > 2 && (known.contains(key) || key.contains(known)));
        let problem = match nearest(key, known.iter().copied()).or_else(containing) {
            Some(near) => Self::new(format!("unknown key; did you mean `{near}`?")),
            None => Self::new(format!("unknown key; the keys here are {}", known.join(", "))),
        };
        problem.under(key)
    }

    /// The first line given stays, since it is the most exact.
    pub fn on_line(mut self, line: usize) -> Self {
        if self.line == 0 {
            self.line = line;
        }
        self
    }

    pub(super) fn at(self, text: &str, offset: usize) -> Self {
        self.on_line(text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1)
    }

    /// Adds the key of the enclosing entry.
    pub fn under(mut self, key: &str) -> Self {
        if let Some(plain) = self.without_value.take_if(|_| is_secret(key)) {
            self.message = plain;
        }
        self.keys.push(key.to_owned());
        self
    }

    /// Adds what comes of it.
    pub fn followed_by(mut self, result: &str) -> Self {
        self.message += &format!("; {result}");
        self
    }

    /// Names what copying from a page leaves on the line, which the eye cannot tell from the real thing.
    pub(super) fn with_pasting_hint(mut self, text: &str) -> Self {
        let line = text.lines().nth(self.line.saturating_sub(1)).unwrap_or_default();
        let is_odd_space = |c: &char| !c.is_ascii() && (c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}'));
        if let Some(space) = line.chars().find(is_odd_space) {
            self.message += &format!("; the line has an invisible U+{:04X}, so retype its spaces", u32::from(space));
        } else if line.contains(['“', '”', '‘', '’']) {
            self.message += "; the line has curly quotes, so retype them as \"";
        } else if line.starts_with("```") {
            self.message += "; remove the ``` lines of Markdown";
        }
        self
    }

    pub fn in_file(&self, path: &Path) -> anyhow::Error {
        anyhow::anyhow!("{}{} {self}", path.display(), if self.line == 0 { ":" } else { "," })
    }
}

/// Hides the user and password of every URL in a text.
fn without_credentials(text: &str) -> String {
    let hide = |word: &str| match word.rsplit_once('@') {
        Some((before, host)) if before.contains(':') => {
            let start = before.find("://").map_or(usize::from(before.starts_with('"')), |at| at + 3);
            format!("{}<hidden>@{host}", before.get(..start).unwrap_or_default())
        }
        _ => word.to_owned(),
    };
    text.split(' ').map(hide).collect::<Vec<_>>().join(" ")
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.line != 0 {
            write!(f, "line {}: ", self.line)?;
        }
        if !self.keys.is_empty() {
            let keys: Vec<_> = self.keys.iter().rev().map(String::as_str).collect();
            write!(f, "{}: ", printable(&keys.join(".")))?;
        }
        f.write_str(&printable(&self.message))
    }
}

impl std::error::Error for Problem {}

/// serde's own texts name Rust types and quote values, so each is put in other words.
impl serde::de::Error for Problem {
    fn custom<T: fmt::Display>(message: T) -> Self {
        let message = match message.to_string() {
            text if text == "invalid socket address syntax" => {
                "expected an IP address and a port, such as \"127.0.0.1:8653\" or \"[::]:53\"".to_owned()
            }
            text => without_credentials(&text),
        };
        let plain = "this value is not valid (it is not shown, as it may be a secret)".to_owned();
        Self { without_value: Some(plain), ..Self::new(message) }
    }

    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        Self::invalid_value(found, expected)
    }

    fn invalid_value(found: Unexpected, expected: &dyn Expected) -> Self {
        let expected = match expected.to_string() {
            text if text == "a duration" => "a duration with a unit, such as \"5s\" or \"1h\"".to_owned(),
            text if text.starts_with("a nonzero") => "a whole number above 0".to_owned(),
            text => text,
        };
        match found {
            Unexpected::Str(text) => Self::expected(expected, text),
            _ => Self::new(format!("expected {expected}")),
        }
    }

    fn unknown_variant(found: &str, known: &'static [&'static str]) -> Self {
        Self::expected(format!("one of {}", known.join(", ")), found)
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        Self::unknown_key(key, known)
    }

    fn missing_field(key: &'static str) -> Self {
        Self::new(format!("`{key}` is missing: add it"))
    }

    fn duplicate_field(key: &'static str) -> Self {
        Self::new(format!("`{key}` is given twice: keep one"))
    }
}
