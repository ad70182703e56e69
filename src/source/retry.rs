//! The one retry loop: every watch, poll and stream of every source runs in [`repeat`].

use std::ops::ControlFlow;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::pacer::Pacer;
use crate::fault::Fault;

const FIRST_DELAY: Duration = Duration::from_millis(100);
/// Short, because the time to notice a recovery is time spent serving stale data.
const LONGEST_DELAY: Duration = Duration::from_secs(5);
/// An attempt that lasted this long had been working, as a stream that breaks after an hour has.
const HEALTHY_RUN: Duration = Duration::from_secs(30);
pub const USUAL_INTERVAL: Duration = Duration::from_millis(10);
/// How far attempts may run ahead of their interval, so that a short burst is not delayed.
const BURST: Duration = Duration::from_millis(200);

pub trait Attempt: Send {
    /// One read, or one connection for as long as it lasts. `Break` ends the loop.
    fn attempt(&mut self) -> impl Future<Output = Result<ControlFlow<()>, Fault>> + Send;

    /// Called before the loop backs off.
    fn failed(&mut self, fault: Fault) -> impl Future<Output = ()> + Send;

    /// The time between attempts that keep succeeding at once.
    fn interval(&self) -> Duration {
        USUAL_INTERVAL
    }
}

pub async fn repeat(mut work: impl Attempt) {
    let mut failures = 0;
    let mut pacer = Pacer::new(BURST);
    loop {
        let started = Instant::now();
        pacer.charge(started, work.interval());
        match work.attempt().await {
            Ok(ControlFlow::Break(())) => return,
            Ok(ControlFlow::Continue(())) => {
                failures = 0;
                pacer.wait().await;
            }
            Err(fault) => {
                failures = if started.elapsed() >= HEALTHY_RUN { 1 } else { failures + 1 };
                let delay = backoff(failures) + fault.pause();
                work.failed(fault).await;
                sleep(delay).await;
            }
        }
    }
}

/// Doubles with each failure. The jitter keeps a fleet from returning in step.
fn backoff(failures: u64) -> Duration {
    let ceiling = FIRST_DELAY.saturating_mul(1 << failures.saturating_sub(1).min(16)).min(LONGEST_DELAY);
    ceiling.mul_f64(0.5 + fastrand::f64() / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays a list of results, and notes when each was asked for.
    struct Script<'a>(std::vec::IntoIter<Result<(), Fault>>, &'a mut Vec<Instant>);

    impl Attempt for Script<'_> {
        async fn attempt(&mut self) -> Result<ControlFlow<()>, Fault> {
            self.1.push(Instant::now());
            self.0.next().map_or(Ok(ControlFlow::Break(())), |result| result.map(ControlFlow::Continue))
        }

        async fn failed(&mut self, _: Fault) {}
    }

    async fn gaps(results: Vec<Result<(), Fault>>) -> Vec<Duration> {
        let mut times = Vec::new();
        repeat(Script(results.into_iter(), &mut times)).await;
        times.windows(2).map(|pair| pair[1] - pair[0]).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn failures_back_off_up_to_a_limit_and_success_resets() {
        let down = || Err(Fault::new("down"));
        let gaps = gaps(std::iter::repeat_with(down).take(80).chain([Ok(()), down()]).collect()).await;
        assert!((FIRST_DELAY / 2..=FIRST_DELAY).contains(&gaps[0]));
        assert!(gaps[7..80].iter().all(|gap| (LONGEST_DELAY / 2..=LONGEST_DELAY).contains(gap)));
        assert!(gaps[8..80].iter().any(|gap| *gap != gaps[7]), "no jitter");
        assert!(gaps[81] <= FIRST_DELAY);
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_that_was_asked_for_is_kept() {
        let gaps = gaps(vec![Err(Fault::new("busy").retry_after(Duration::from_secs(7)))]).await;
        assert!(gaps[0] >= Duration::from_secs(7));
    }

    #[tokio::test(start_paused = true)]
    async fn instant_successes_do_not_spin() {
        let gaps = gaps(vec![Ok(()); 100]).await;
        assert_eq!(gaps[0], Duration::ZERO);
        assert_eq!(gaps[99], USUAL_INTERVAL);
    }
}
