//! A value that comes from files, and follows them when they change.

use std::fmt;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// How old the value may be when it is used.
pub const INTERVAL: Duration = Duration::from_secs(1);

/// The last good value stays while the files are missing, empty or disagree, as they are in mid-rotation.
pub struct Reread<T> {
    /// What the log calls the value: "token".
    what: &'static str,
    read: Box<dyn Fn() -> anyhow::Result<T> + Send + Sync>,
    held: Mutex<Held<T>>,
}

struct Held<T> {
    value: T,
    read_at: Instant,
    /// Why the files cannot be used at present, so that it is logged once.
    error: Option<String>,
}

impl<T: Clone> Reread<T> {
    /// The first read must succeed.
    pub fn new(
        what: &'static str,
        read: impl Fn() -> anyhow::Result<T> + Send + Sync + 'static,
    ) -> anyhow::Result<Self> {
        let held = Mutex::new(Held { value: read()?, read_at: Instant::now(), error: None });
        Ok(Self { what, read: Box::new(read), held })
    }

    /// Reads the files on the caller's thread if [`INTERVAL`] has passed.
    pub fn current(&self) -> T {
        let mut held = self.held.lock().unwrap_or_else(PoisonError::into_inner);
        if held.read_at.elapsed() >= INTERVAL {
            match (self.read)().map_err(|error| format!("{error:#}")) {
                Ok(value) => (held.value, held.error) = (value, None),
                Err(error) if held.error.as_ref() == Some(&error) => {}
                Err(error) => {
                    tracing::warn!("keeping the last good {}: {error}", self.what);
                    held.error = Some(error);
                }
            }
            held.read_at = Instant::now();
        }
        held.value.clone()
    }
}

/// Leaves out the value, which may be a secret.
impl<T> fmt::Debug for Reread<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reread").field(&self.what).finish()
    }
}
