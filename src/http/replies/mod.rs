//! Replies that carry an index, can be waited on, and are rendered once however many ask.
//!
//! 1. A route turns its request into a [`Resource`], which can describe its result as a [`Document`].
//! 2. `evaluator` fingerprints that document, and gives it a revision whose index moves only when
//!    the fingerprint does.
//! 3. `bodies` renders the document, or finds what it kept for that revision; `chunks` does so for a large one.
//! 4. `reply` sends that at once, after a change, or on each change.
//! 5. `repeats` gives the same request the same reply without any of these steps, while it holds.

mod bodies;
mod chunks;
mod document;
mod evaluation;
mod evaluator;
mod repeats;
mod reply;
mod resource;

pub use document::{Deferred, Document, Fragment, to_json};
pub use evaluator::{Prepared, VERY_LARGE};
pub use repeats::{Occasion, Recall};
pub use reply::{Replies, with_index};
pub use resource::{JSON, Resource};
