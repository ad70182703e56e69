//! Tokens: never printed, and re-read when their file changes.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize, Serializer};

use crate::reread::Reread;
use crate::text;

const HIDDEN: &str = "<hidden>";
const MAX_MEBIBYTES: u64 = 1;

/// Prints and serialises as `<hidden>`.
#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "String")]
pub struct Secret(Arc<str>);

/// A file that holds one token.
pub struct SecretFile(Reread<Secret>);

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
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let path = path.to_owned();
        Reread::new("token", move || read(&path)).map(Self)
    }

    pub fn current(&self) -> Secret {
        self.0.current()
    }
}

fn read(path: &Path) -> anyhow::Result<Secret> {
    let text = text::read_lossy(path, MAX_MEBIBYTES)
        .with_context(|| format!("cannot read the token file {}", path.display()))?;
    let secret = Secret::from(text);
    let is_one_word = !secret.0.is_empty() && secret.0.bytes().all(|byte| byte.is_ascii_graphic());
    ensure!(is_one_word, "the token file {} must hold one token and nothing else", path.display());
    Ok(secret)
}
