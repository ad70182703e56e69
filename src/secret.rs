//! Tokens: never printed, and re-read when their file changes.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize, Serializer};

use crate::text;

const HIDDEN: &str = "<hidden>";
const MAX_MEBIBYTES: u64 = 1;
const REREAD_AFTER: Duration = Duration::from_secs(1);

/// Prints and serialises as `<hidden>`.
#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "String")]
pub struct Secret(Arc<str>);

/// A file that holds one token.
pub struct SecretFile {
    path: PathBuf,
    last: Mutex<(Secret, Instant)>,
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
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        Ok(Self { path: path.to_owned(), last: Mutex::new((read(path)?, Instant::now())) })
    }

    /// The last good token stays while the file is missing or empty, as it is in mid-rotation.
    pub fn current(&self) -> Secret {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if last.1.elapsed() >= REREAD_AFTER {
            *last = (read(&self.path).unwrap_or_else(|_| last.0.clone()), Instant::now());
        }
        last.0.clone()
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
