//! The allow-list and the tokens.

use std::future::poll_fn;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use arc_swap::ArcSwap;
use axum::http::{HeaderMap, Request, StatusCode, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::sync::Notify;

use super::failure::Failure;
use super::parameters::Parameters;
use super::settings::Checked;
use crate::net::credentials;
use crate::reread;
use crate::secret::SecretFile;

const OPEN_ROUTES: [&str; 2] = ["/healthz", "/readyz"];

/// The settings in force.
pub struct Access {
    pub settings: ArcSwap<Checked>,
    /// The tokens or the allow-list may have changed.
    pub changed: Notify,
}

/// Who made a request, kept so that one that lasts can be checked again.
#[derive(Clone, Default)]
pub struct Caller {
    /// `None` on a unix socket.
    pub client: Option<IpAddr>,
    /// `None` on a route that needs no token.
    tokens: Option<Arc<[Vec<u8>]>>,
}

impl Caller {
    pub fn of<B>(client: Option<IpAddr>, request: &Request<B>) -> Self {
        Self { client, tokens: needs_token(request).then(|| presented(request).collect()) }
    }

    pub fn check(&self, settings: &Checked) -> Result<(), Failure> {
        check_client(settings, self.client)?;
        self.tokens.as_ref().map_or(Ok(()), |tokens| check_tokens(settings, tokens.iter()))
    }

    /// Completes when the caller would no longer be let in.
    pub async fn shut_out(&self, access: &Access) {
        let mut changed = pin!(access.changed.notified());
        // Checking at every poll keeps a stream from sending anything between the moment that
        // some request reads the new token file and the moment that the change is announced.
        poll_fn(|context| {
            while changed.as_mut().poll(context).is_ready() {
                changed.set(access.changed.notified());
            }
            if self.check(&access.settings.load()).is_ok() { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
    }
}

/// Announces changes to the token file, which an idle stream would not otherwise notice. It never ends.
pub async fn follow_token_file(access: &Access) {
    let tokens = || {
        let settings = access.settings.load();
        [&settings.token, &settings.admin_token].map(|file| file.as_ref().map(SecretFile::all))
    };
    let mut known = tokens();
    loop {
        tokio::time::sleep(reread::INTERVAL).await;
        let current = tokens();
        if current != known {
            known = current;
            access.changed.notify_waiters();
        }
    }
}

pub fn check_client(settings: &Checked, client: Option<IpAddr>) -> Result<(), Failure> {
    match client.filter(|client| !settings.plain.allow.allows(*client)) {
        Some(client) => Err(Failure::new(
            StatusCode::FORBIDDEN,
            format_args!("{client} may not use this server; add its network to http.allow"),
        )),
        None => Ok(()),
    }
}

/// Checks the client again, since a reload may have narrowed the list under an open connection.
pub fn check_request<B>(settings: &Checked, client: Option<IpAddr>, request: &Request<B>) -> Result<(), Failure> {
    check_client(settings, client)?;
    if settings.token.is_some() && needs_token(request) { check_tokens(settings, presented(request)) } else { Ok(()) }
}

fn needs_token<B>(request: &Request<B>) -> bool {
    !OPEN_ROUTES.contains(&request.uri().path())
}

fn check_tokens(settings: &Checked, mut given: impl Iterator<Item = impl AsRef<[u8]>>) -> Result<(), Failure> {
    if settings.token.is_none() || given.any(|token| is_own_token(settings, token.as_ref())) {
        return Ok(());
    }
    let message = "the token is missing or wrong; send the one in http.token_file as \"Authorization: Bearer\", \
                   as the password of basic authentication, or as X-Consul-Token";
    Err(Failure::new(StatusCode::UNAUTHORIZED, message))
}

/// The admin token also lets its holder read.
pub fn is_own_token(settings: &Checked, given: &[u8]) -> bool {
    settings.token.iter().chain(&settings.admin_token).any(|file| file.all().contains(given))
}

/// For a write. A browser adds a saved password to a page's requests by itself, so only a bearer
/// token counts, and no request that a page has made.
pub fn check_admin(settings: &Checked, headers: &HeaderMap) -> Result<(), Failure> {
    let forbidden = |message| Err(Failure::new(StatusCode::FORBIDDEN, message));
    let Some(admin_token) = &settings.admin_token else {
        return forbidden("this keyway takes no writes; set http.admin_token_file to allow drains");
    };
    if headers.contains_key(header::ORIGIN) || headers.contains_key("sec-fetch-site") {
        return forbidden("a web page may not change drains; use keyway drain, or curl");
    }
    match credentials(headers, "bearer") {
        Some(token) if admin_token.all().contains(token.as_bytes()) => Ok(()),
        _ => forbidden(
            "a write needs the token in http.admin_token_file, as \"Authorization: Bearer\" or with --token-file",
        ),
    }
}

/// Consul's own client library cannot send a bearer token, hence the other ways.
fn presented<B>(request: &Request<B>) -> impl Iterator<Item = Vec<u8>> {
    let (headers, uri) = (request.headers(), request.uri());
    let may_be_in_query = uri.path().starts_with("/v1/") && uri.query().is_some_and(|query| query.contains("token="));
    let in_query = may_be_in_query.then(|| Some(Parameters::of(uri).ok()?.get("token")?.into())).flatten();
    let password = || {
        let pair = BASE64_STANDARD.decode(credentials(headers, "basic")?).ok()?;
        pair.splitn(2, |byte| *byte == b':').nth(1).map(Vec::from)
    };
    let authorization = credentials(headers, "bearer").map(Vec::from).or_else(password);
    authorization
        .into_iter()
        .chain(headers.get("x-consul-token").map(|value| value.as_bytes().to_vec()))
        .chain(in_query)
}
