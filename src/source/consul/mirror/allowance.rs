//! Keeps costly reads to a tenth of the time under sustained churn, without delaying a burst.

use std::time::Duration;

use tokio::time::Instant;

const SHARE: u32 = 10;
/// How much reading can be saved up.
const BURST: Duration = Duration::from_secs(5);

pub struct Allowance {
    /// When the reads so far will have been paid for.
    paid_until: Instant,
}

impl Allowance {
    pub fn new() -> Self {
        Self { paid_until: Instant::now() }
    }

    /// For a read that has just ended.
    pub fn spend(&mut self, cost: Duration) {
        let now = Instant::now();
        self.paid_until = self.paid_until.max(now.checked_sub(cost).unwrap_or(now)) + cost * SHARE;
    }

    pub fn delay(&self) -> Duration {
        self.paid_until.saturating_duration_since(Instant::now() + BURST * SHARE)
    }

    pub async fn wait(&self) {
        let delay = self.delay();
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_free_and_sustained_reading_gets_a_tenth() {
        let (mut allowance, cost, started) = (Allowance::new(), Duration::from_millis(250), Instant::now());
        for count in 1..=2000 {
            allowance.wait().await;
            tokio::time::sleep(cost).await;
            allowance.spend(cost);
            assert!(count > 20 || started.elapsed() == cost * count);
        }
        let share = (cost * 2000).div_duration_f64(started.elapsed());
        assert!((0.099..0.102).contains(&share), "{share}");
    }
}
