//! What a source proves itself with, apart from a client certificate.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

use super::Origin;
use crate::secret::{Secret, SecretFile};
use crate::source::Fault;

pub struct Credentials {
    /// Carries the token. In `Authorization` it is sent as a bearer token.
    pub header: HeaderName,
    pub token: Token,
    /// `user:password`. One in the address wins.
    pub basic_auth: Option<Secret>,
}

pub enum Token {
    None,
    Inline(Secret),
    File(SecretFile),
}

/// On whose behalf a request is made.
#[derive(Clone, Debug)]
pub(super) enum Sender {
    Source,
    /// Sends this token, if there is one, and none of the source's own credentials.
    Caller(Option<Secret>),
    /// Sends the source's own credentials, and this as `X-Consul-Token`.
    Relay(Option<Secret>),
}

impl Token {
    /// The file wins, as it does in Consul's own client.
    pub fn new(inline: Option<&Secret>, file: Option<SecretFile>) -> Self {
        match (file, inline.filter(|token| !token.expose().is_empty())) {
            (Some(file), _) => Self::File(file),
            (None, Some(token)) => Self::Inline(token.clone()),
            (None, None) => Self::None,
        }
    }

    pub fn current(&self) -> Option<Secret> {
        match self {
            Self::None => None,
            Self::Inline(token) => Some(token.clone()),
            Self::File(file) => Some(file.current()),
        }
    }
}

impl Credentials {
    pub(super) fn headers(&self, sender: &Sender, origin: &Origin) -> Result<HeaderMap, Fault> {
        let (token, login) = match sender {
            Sender::Source | Sender::Relay(_) => (self.token.current(), origin.login().or(self.basic_auth.as_ref())),
            Sender::Caller(token) => (token.clone(), None),
        };
        let mut headers = HeaderMap::new();
        if let Some(login) = login.map(Secret::expose) {
            let colon = if login.contains(':') { "" } else { ":" };
            headers.insert(AUTHORIZATION, sensitive(format!("Basic {}", STANDARD.encode(format!("{login}{colon}"))))?);
        }
        if let Some(token) = token {
            let kind = if self.header == AUTHORIZATION { "Bearer " } else { "" };
            headers.insert(&self.header, sensitive(format!("{kind}{}", token.expose()))?);
        }
        if let Sender::Relay(Some(token)) = sender {
            headers.insert("x-consul-token", sensitive(token.expose().to_owned())?);
        }
        Ok(headers)
    }
}

fn sensitive(text: String) -> Result<HeaderValue, Fault> {
    let mut value = HeaderValue::try_from(text)
        .map_err(|_| Fault::new("the token holds a line break or control character; copy it again"))?;
    value.set_sensitive(true);
    Ok(value)
}
