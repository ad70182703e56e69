//! The bound on very large replies that are made for one request alone, and so are each held whole until sent.

use std::sync::{Arc, Mutex, PoisonError};

use axum::http::StatusCode;
use bytes::Bytes;

use super::background::Peer;
use super::failure::Failure;
use super::replies::VERY_LARGE;

const MOST: usize = 8;
const MOST_FOR_ONE: usize = 2;

/// The client of each reply that is being sent.
#[derive(Clone, Default)]
pub struct Unshared(Arc<Mutex<Vec<Peer>>>);

/// Gives up its place when the last of it has been sent.
struct Held {
    body: String,
    client: Peer,
    among: Unshared,
}

impl Unshared {
    /// Fails with 429 if the body is very large and there is no place for it.
    pub fn admit(&self, client: Peer, body: String) -> Result<Bytes, Failure> {
        if body.len() <= VERY_LARGE {
            return Ok(body.into());
        }
        let mut clients = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if clients.len() >= MOST || clients.iter().filter(|other| **other == client).count() >= MOST_FOR_ONE {
            let message = "too many reports of this size are being sent; ask again, or ask for less";
            return Err(Failure::new(StatusCode::TOO_MANY_REQUESTS, message));
        }
        clients.push(client);
        Ok(Bytes::from_owner(Held { body, client, among: self.clone() }))
    }
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        self.body.as_bytes()
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let mut clients = self.among.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(position) = clients.iter().position(|client| *client == self.client) {
            clients.swap_remove(position);
        }
    }
}

#[test]
fn one_client_cannot_take_every_place() {
    let unshared = Unshared::default();
    let admit = |client: u8, size| unshared.admit(Some([10, 0, 0, client].into()), " ".repeat(size)).ok();
    let mut held = Vec::from_iter([1, 1, 1, 2, 3, 4, 5, 6, 7, 8].map(|client| admit(client, VERY_LARGE + 1)));
    let refused = held.iter().enumerate().filter_map(|(position, body)| body.is_none().then_some(position));
    assert_eq!(Vec::from_iter(refused), [2, 9]);
    assert!(admit(1, VERY_LARGE).is_some());
    held.swap_remove(0);
    assert!(admit(1, VERY_LARGE + 1).is_some());
}
