//! The allow-list and the token.

use std::net::IpAddr;

use axum::http::{HeaderMap, Request, StatusCode, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use subtle::ConstantTimeEq;

use crate::http::{Checked, Failure};

const OPEN_ROUTES: [&str; 2] = ["/healthz", "/readyz"];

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
    let is_open = settings.token.is_none() || OPEN_ROUTES.contains(&request.uri().path());
    if is_open || presented(request.headers()).any(|token| is_own_token(settings, &token)) {
        return Ok(());
    }
    let message = "the token is missing or wrong; send the one in http.token_file as \"Authorization: Bearer\", \
                   as the password of basic authentication, or as X-Consul-Token";
    Err(Failure::new(StatusCode::UNAUTHORIZED, message))
}

pub fn is_own_token(settings: &Checked, given: &[u8]) -> bool {
    settings.token.as_ref().is_some_and(|file| file.current().expose().as_bytes().ct_eq(given).into())
}

/// Consul's own client library cannot send a bearer token, hence the other two ways.
fn presented(headers: &HeaderMap) -> impl Iterator<Item = Vec<u8>> {
    let authorization = headers.get(header::AUTHORIZATION).and_then(|value| {
        let (scheme, credentials) = value.to_str().ok()?.split_once(' ')?;
        match scheme.to_ascii_lowercase().as_str() {
            "bearer" => Some(credentials.trim().into()),
            "basic" => {
                let pair = BASE64_STANDARD.decode(credentials.trim()).ok()?;
                pair.splitn(2, |byte| *byte == b':').nth(1).map(Vec::from)
            }
            _ => None,
        }
    });
    authorization.into_iter().chain(headers.get("x-consul-token").map(|value| value.as_bytes().to_vec()))
}
