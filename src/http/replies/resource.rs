//! What a route must say about a request to have it answered, kept and watched.

use std::hash::Hash;

use axum::http::HeaderMap;

use super::document::Document;
use crate::catalog::Demand;
use crate::directory::OwnedView;
use crate::http::unanswered::Unanswered;
use crate::key::Key;
use crate::lookup::{Catalog, Used, View};

pub const JSON: &str = "application/json";

/// A request, less everything that says when to answer it.
pub trait Resource: Sized + Hash + Send + Sync + 'static {
    /// The one key that the result depends on. `None` for a listing, which may be the whole catalog.
    fn key(&self) -> Option<&Key<'static>>;

    /// The same view must always give the same document.
    fn document(&self, view: &OwnedView) -> Result<Document, Unanswered>;

    /// The services that count as used by this request. None for a listing or a report.
    fn uses<'a>(&self, _: View<'a>) -> Used<'a> {
        Used::new()
    }

    /// Whether even a small result may take long, and so must be made in the background.
    fn is_costly(&self) -> bool {
        self.key().is_none()
    }

    /// The listings that it needs. Fetching them first lets all who ask share one evaluation.
    fn listings(&self, _: &OwnedView) -> Vec<Demand> {
        Vec::new()
    }

    fn content_type(&self) -> &'static str {
        JSON
    }

    /// Adds the headers that may change while the result stays the same.
    fn add_headers(&self, _: &OwnedView, _: &mut HeaderMap) {}

    /// Completes when the same request has come to mean another resource.
    fn successor(&self, _: &Catalog) -> impl Future<Output = Self> + Send {
        std::future::pending()
    }
}
