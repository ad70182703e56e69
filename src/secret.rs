//! Tokens: never printed, and re-read when their file changes.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use serde::{Deserialize, Serialize, Serializer};
use subtle::ConstantTimeEq;

use crate::reread::Reread;
use crate::text;

const HIDDEN: &str = "<hidden>";
const MAX_MEBIBYTES: u64 = 1;

/// Prints and serialises as `<hidden>`.
#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "String")]
pub struct Secret(Arc<str>);

/// A file that holds a token.
pub struct SecretFile(Reread<Tokens>);

/// What a token file holds.
#[derive(Clone, PartialEq, Eq)]
pub struct Tokens {
    first: Secret,
    /// Only during a rotation of keyway's own token.
    second: Option<Secret>,
}

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text::decode(text.as_bytes()).trim().into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(HIDDEN)
    }
}

impl SecretFile {
    /// For another program's token.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let path = path.to_owned();
        let read = move || {
            let tokens = read(&path)?.filter(|tokens| tokens.second.is_none());
            tokens.with_context(|| format!("the token file {} must hold one token and nothing else", path.display()))
        };
        Reread::new("token", read).map(Self)
    }

    /// For a keyway's own token. Its clients take the same form, since they are often given the same file.
    pub fn open_rotating(path: &Path) -> anyhow::Result<Self> {
        let path = path.to_owned();
        let read = move || {
            let form = "one token and nothing else, or two on a line each during a rotation";
            read(&path)?.with_context(|| format!("the token file {} must hold {form}", path.display()))
        };
        Reread::new("token", read).map(Self)
    }

    /// The token to send.
    pub fn current(&self) -> Secret {
        self.0.current().first
    }

    /// The tokens to accept.
    pub fn all(&self) -> Tokens {
        self.0.current()
    }
}

impl Tokens {
    /// Takes the same time whichever bytes are wrong.
    pub fn contains(&self, given: &[u8]) -> bool {
        let is_given = |token: &Secret| bool::from(token.expose().as_bytes().ct_eq(given));
        is_given(&self.first) | self.second.as_ref().is_some_and(is_given)
    }
}

/// `None` unless the file is one or two lines of one word each.
fn read(path: &Path) -> anyhow::Result<Option<Tokens>> {
    let text = text::read_lossy(path, MAX_MEBIBYTES)
        .with_context(|| format!("cannot read the token file {}", path.display()))?;
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let (Some(first), second, None) = (lines.next(), lines.next(), lines.next()) else { return Ok(None) };
    let is_word = |line: &str| line.bytes().all(|byte| byte.is_ascii_graphic());
    // A comment or a heading above the token must not become a token that anyone can guess.
    let is_remark = |line: &str| line.starts_with(['#', ';', '`']) || line.starts_with("//") || line.ends_with(':');
    let has_remark = second.is_some_and(|second| is_remark(first) || is_remark(second));
    let is_valid = is_word(first) && second.is_none_or(is_word) && !has_remark;
    let secret = |line: &str| Secret(line.into());
    Ok(is_valid.then(|| Tokens { first: secret(first), second: second.map(secret) }))
}
