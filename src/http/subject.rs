//! What a report is about, as the rest of its path says: a key, a DNS name, or just a service's name.

use axum::http::Uri;

use super::failure::Failure;
use super::parameters::path_after;
use super::tree::parse_name;
use crate::catalog::fold;
use crate::key::{Key, ROOT, Scope};
use crate::lookup::Snapshot;

pub fn key_after(uri: &Uri, prefix: &str, snapshot: &Snapshot) -> Result<Key<'static>, Failure> {
    let path = uri.path().strip_prefix(prefix).unwrap_or_default();
    if path.trim_start_matches('/').split('/').next() == Some(ROOT) {
        return Key::from_path(path).map_err(Failure::not_found);
    }
    let text = path_after(uri, prefix);
    match parse_name(text.trim(), &snapshot.rules) {
        Err(_) if !text.contains('.') => Ok(Key::service(Scope::default(), &fold(text.trim())).into_owned()),
        parsed => parsed,
    }
}
