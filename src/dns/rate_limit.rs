//! Response rate limiting for UDP, whose source addresses can be forged to aim replies at others.

use std::hash::BuildHasher;
use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

const BUCKETS: usize = 1 << 16;

/// A fixed table, so that no number of addresses can make it grow. Networks that collide share a limit.
pub struct RateLimit {
    /// The second in the high half, and the replies within it in the low half.
    buckets: Box<[AtomicU64]>,
    hasher: foldhash::fast::RandomState,
    epoch: Instant,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    Answer,
    /// Reply with TC and nothing else, which moves a real client to TCP.
    Slip,
    Drop,
}

impl Default for RateLimit {
    fn default() -> Self {
        Self {
            buckets: (0..BUCKETS).map(|_| AtomicU64::new(0)).collect(),
            hasher: Default::default(),
            epoch: Instant::now(),
        }
    }
}

impl RateLimit {
    pub fn admit(&self, client: IpAddr, per_second: u32, now: Instant) -> Action {
        let network = match client.to_canonical() {
            IpAddr::V4(v4) => u128::from(v4.to_bits() >> 8),
            IpAddr::V6(v6) => v6.to_bits() >> 72 | 1 << 127,
        };
        let bucket = &self.buckets[self.hasher.hash_one(network) as usize % BUCKETS];
        let second = now.saturating_duration_since(self.epoch).as_secs() << 32;
        bucket.fetch_max(second, Relaxed);
        match bucket.fetch_add(1, Relaxed) as u32 {
            sent if sent < per_second => Action::Answer,
            sent if sent % 2 == 0 => Action::Slip,
            _ => Action::Drop,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_network_shares_its_limit_for_one_second() {
        let limit = RateLimit::default();
        let admit = |last: u8, seconds| {
            limit.admit([192, 0, 2, last].into(), 2, limit.epoch + std::time::Duration::from_secs(seconds))
        };
        let actions = [admit(1, 0), admit(2, 0), admit(3, 0), admit(4, 0), admit(1, 1)];
        assert_eq!(actions, [Action::Answer, Action::Answer, Action::Slip, Action::Drop, Action::Answer]);
    }
}
