//! Replies that carry an index, can be waited on, and are rendered once however many ask.
//!
//! 1. A route turns its request into a [`Resource`], which can describe its result as a [`Document`].
//! 2. `evaluator` fingerprints that document, and gives it a revision whose index moves only when
//!    the fingerprint does.
//! 3. `reply` renders the document, or finds the body that it kept for that revision.

mod document;
mod evaluation;
mod evaluator;
mod reply;
mod resource;

pub use document::{Document, Fragment, to_json};
pub use evaluator::Prepared;
pub use reply::{Replies, with_index};
pub use resource::{JSON, Resource};
