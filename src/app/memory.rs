//! Gives freed memory back to the system.

use std::time::Duration;

const INTERVAL: Duration = Duration::from_secs(2);

/// The allocator does this only in the course of later work, so a quiet keyway would keep all that
/// its first sync had needed. It never ends.
pub async fn release_freed() {
    loop {
        tokio::time::sleep(INTERVAL).await;
        mimalloc::collect(true);
    }
}
