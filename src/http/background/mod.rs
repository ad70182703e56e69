//! Keeps the work that costs by the size of the catalog away from the tasks that answer DNS.
//!
//! One job runs at a time, off the runtime, and clients take turns (`queue`). A job lets other
//! threads have its core as it goes (`yielding`), and requests that wait for the same job share
//! one run of it (`batches`). Sending is paced too, since many large writes would fill the runtime.

mod batches;
mod in_use;
mod queue;
mod work;
mod yielding;

pub use batches::Batches;
pub use queue::Peer;
pub use work::Background;
pub use yielding::give_way;
