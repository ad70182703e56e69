//! Spaces work out, so that nothing can flood a registry. Each piece of work has a price in time,
//! and work may run ahead of what has been paid for by one burst. The caller supplies the clock.

use std::time::Duration;

use tokio::time::Instant;

#[derive(Clone, Copy, Debug)]
pub struct Pacer {
    burst: Duration,
    /// When the work so far will have been paid for.
    paid_until: Option<Instant>,
}

impl Pacer {
    pub const fn new(burst: Duration) -> Self {
        Self { burst, paid_until: None }
    }

    /// How long the next piece of work must wait.
    pub fn delay(&self, now: Instant) -> Duration {
        self.paid_until.map_or(Duration::ZERO, |paid_until| paid_until.saturating_duration_since(now + self.burst))
    }

    pub fn charge(&mut self, started: Instant, price: Duration) {
        self.paid_until = Some(self.paid_until.map_or(started, |paid_until| paid_until.max(started)) + price);
    }

    /// Charges for work in advance and gives its delay, unless that would be longer than `patience`.
    pub fn book(&mut self, now: Instant, price: Duration, patience: Duration) -> Option<Duration> {
        let delay = self.delay(now);
        if delay > patience {
            return None;
        }
        self.charge(now, price);
        Some(delay)
    }

    /// Unlike a timer, this does not yield if there is no delay.
    pub async fn wait(&self) {
        let delay = self.delay(Instant::now());
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_free_and_sustained_work_gets_its_share() {
        let (mut pacer, cost, started) =
            (Pacer::new(Duration::from_secs(50)), Duration::from_millis(250), Instant::now());
        let mut now = started;
        for count in 1..=2000 {
            now += pacer.delay(now);
            pacer.charge(now, cost * 10);
            now += cost;
            assert!(count > 20 || now - started == cost * count);
        }
        let share = (cost * 2000).div_duration_f64(now - started);
        assert!((0.099..0.102).contains(&share), "{share}");
    }

    #[test]
    fn a_booking_that_is_refused_costs_nothing() {
        let (mut pacer, second, now) = (Pacer::new(Duration::ZERO), Duration::from_secs(1), Instant::now());
        let delays: Vec<_> = (0..4).map(|_| pacer.book(now, second, second)).collect();
        assert_eq!(delays, [Some(Duration::ZERO), Some(second), None, None]);
        assert_eq!(pacer.book(now + second, second, second), Some(second));
    }
}
