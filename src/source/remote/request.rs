//! One request, described without the server that it will go to.

use std::fmt::{Display, Write};
use std::time::Duration;

use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{HeaderName, HeaderValue};

use super::credentials::Sender;
use crate::secret::Secret;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// How long a server that is alive may take over a reply, beyond any wait that was asked of it.
const PATIENCE: Duration = Duration::from_secs(30);
const DEFAULT_LIMIT: u64 = 64 << 20;

#[derive(Clone, Debug)]
pub struct Request {
    /// The path and the query.
    pub(super) target: String,
    /// JSON, which makes it a POST.
    pub(super) body: Option<Bytes>,
    pub(super) sender: Sender,
    pub(super) headers: Vec<(HeaderName, HeaderValue)>,
    pub(super) timeout: Duration,
    pub(super) limit: u64,
    pub(super) is_extra: bool,
}

/// Encodes a name for use in a path, slashes included.
pub fn segment(name: &str) -> impl Display {
    utf8_percent_encode(name, RESERVED)
}

/// Consul's router tidies a path before it looks at it, so no URL leads to a name that it would change.
pub fn is_tidy(name: &str) -> bool {
    name.strip_suffix('/').unwrap_or(name).split('/').all(|part| !matches!(part, "" | "." | ".."))
}

impl Request {
    /// Any name in `path` must have gone through [`segment`].
    pub fn get(path: impl Into<String>) -> Self {
        Self {
            target: path.into(),
            body: None,
            sender: Sender::Source,
            headers: Vec::new(),
            timeout: PATIENCE,
            limit: DEFAULT_LIMIT,
            is_extra: false,
        }
    }

    /// It may be sent twice, so that must do no harm.
    pub fn post(path: impl Into<String>, json: Vec<u8>) -> Self {
        Self { body: Some(json.into()), ..Self::get(path) }
    }

    pub fn query(mut self, name: &str, value: impl Display) -> Self {
        let separator = if self.target.contains('?') { '&' } else { '?' };
        write!(self.target, "{separator}{}={}", segment(name), segment(&value.to_string())).ok();
        self
    }

    /// `name` must be lower-cased. A value that no header can hold is left out.
    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.extend(value.parse().ok().map(|value| (HeaderName::from_static(name), value)));
        self
    }

    /// The server may stay silent for this long: before a blocking query's reply, or between the
    /// parts of a stream. It does not add a parameter.
    pub fn silent_for(self, wait: Duration) -> Self {
        Self { timeout: wait.saturating_add(wait / 16).saturating_add(PATIENCE), ..self }
    }

    /// Makes it a blocking query of Consul's or Nomad's kind. Index 0 does not block.
    pub fn blocking(self, index: u64, wait: Duration) -> Self {
        match index {
            0 => self,
            _ => self.query("index", index).query("wait", format!("{}ms", wait.as_millis().max(1))).silent_for(wait),
        }
    }

    /// The most bytes that the reply may have, in place of 64 MiB. An endless stream needs `u64::MAX`.
    pub fn limit(self, limit: u64) -> Self {
        Self { limit, ..self }
    }

    /// Its failure says nothing of the server, and so does not end the other requests to it.
    pub fn extra(self) -> Self {
        Self { is_extra: true, ..self }
    }

    /// Sends this token, or none, in place of the source's token and password.
    pub fn on_behalf_of(self, token: Option<Secret>) -> Self {
        Self { sender: Sender::Caller(token), ..self }
    }

    /// Sends a caller's Consul token as well as the source's own credentials, for a gateway to pass on.
    pub fn relaying(self, token: Option<Secret>) -> Self {
        Self { sender: Sender::Relay(token), ..self }
    }

    pub(super) fn path(&self) -> &str {
        self.target.split_once('?').map_or(&self.target, |(path, _)| path)
    }
}
