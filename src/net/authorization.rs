//! The `Authorization` header, which HTTP and xDS read alike.

use axum::http::{HeaderMap, header};

/// What follows the scheme, if the header has that one.
pub fn credentials<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let (given, credentials) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then(|| credentials.trim())
}
