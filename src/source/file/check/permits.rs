//! Bounds the checks that run at once, so that targets which never answer cannot hold up the rest.
//!
//! There are three pools of permits. A run starts in the prompt pool and may stay for half a
//! second. Then it moves to a pool for long runs or, if that is full, is cancelled and queues
//! there. Targets that did not answer last time have only the silent pool for that.

use std::pin::pin;
use std::sync::LazyLock;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout};

use crate::net::descriptors::checks_at_once;

const PROMPT: Duration = Duration::from_millis(500);

/// All sources share the limit on open files.
pub static PERMITS: LazyLock<Permits> = LazyLock::new(|| Permits::new(checks_at_once()));

pub struct Permits {
    prompt: Semaphore,
    slow: Semaphore,
    silent: Semaphore,
}

/// How a target behaved when it was last checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    Unknown,
    Prompt,
    Slow,
    Silent,
}

impl Permits {
    fn new(total: usize) -> Self {
        let eighths = |count: usize| Semaphore::new((total * count / 8).max(1));
        Self { prompt: eighths(3), slow: eighths(1), silent: eighths(4) }
    }

    /// `attempt` gives `None` if the target did not answer in time. It may be started twice.
    pub async fn run<T, F: Future<Output = Option<T>>>(&self, pace: &mut Pace, attempt: impl Fn() -> F) -> Option<T> {
        let (result, took) = match self.run_promptly(*pace, &attempt).await {
            Some(finished) => finished,
            None => {
                let _permit = self.wait_for_long_run(*pace).await;
                timed(attempt()).await
            }
        };
        *pace = match result {
            None => Pace::Silent,
            Some(_) if took < PROMPT => Pace::Prompt,
            Some(_) => Pace::Slow,
        };
        result
    }

    /// `None` if the run must queue for a long permit instead.
    async fn run_promptly<F: Future>(&self, pace: Pace, attempt: impl Fn() -> F) -> Option<(F::Output, Duration)> {
        if matches!(pace, Pace::Slow | Pace::Silent) {
            return None;
        }
        let prompt_permit = self.prompt.acquire().await;
        let mut running = pin!(timed(attempt()));
        if let Ok(finished) = timeout(PROMPT, &mut running).await {
            return Some(finished);
        }
        let _long_permit = match pace {
            Pace::Prompt => self.slow.try_acquire().or_else(|_| self.silent.try_acquire()).ok()?,
            _ => self.silent.try_acquire().ok()?,
        };
        drop(prompt_permit);
        Some(running.await)
    }

    async fn wait_for_long_run(&self, pace: Pace) -> Option<SemaphorePermit<'_>> {
        let has_answered = matches!(pace, Pace::Prompt | Pace::Slow);
        tokio::select! {
            permit = self.slow.acquire(), if has_answered => permit.ok(),
            permit = self.silent.acquire() => permit.ok(),
        }
    }
}

async fn timed<F: Future>(attempt: F) -> (F::Output, Duration) {
    let started = Instant::now();
    (attempt.await, started.elapsed())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn silent_targets_hold_up_neither_prompt_nor_slow_ones_and_stay_within_the_bound() {
        let permits = Arc::new(Permits::new(64));
        let sockets = Arc::new(Semaphore::new(64));
        let silent = (0..300).map(|_| {
            let (permits, sockets) = (Arc::clone(&permits), Arc::clone(&sockets));
            tokio::spawn(async move {
                let attempt = || async {
                    let _socket = sockets.try_acquire().expect("more runs than permits");
                    sleep(Duration::from_secs(10)).await;
                    None::<()>
                };
                let mut pace = Pace::Unknown;
                for _ in 0..2 {
                    permits.run(&mut pace, attempt).await;
                }
                pace
            })
        });
        let silent: Vec<_> = silent.collect();
        sleep(Duration::from_secs(10)).await;

        let mut pace = Pace::Prompt;
        for (takes, expected) in [(1, Pace::Prompt), (2000, Pace::Slow), (2000, Pace::Slow), (1, Pace::Prompt)] {
            let takes = Duration::from_millis(takes);
            let attempt = || async {
                sleep(takes).await;
                Some(())
            };
            assert_eq!(timed(permits.run(&mut pace, attempt)).await, (Some(()), takes));
            assert_eq!(pace, expected);
        }
        for task in silent {
            assert_eq!(task.await.unwrap(), Pace::Silent);
        }
    }
}
