//! How many watches on services may be started. An agent refuses them if its servers do not stream
//! or limit reads, and it never falls back by itself. So after a refusal the mirror pauses, and then
//! starts them in growing batches. The services without a watch are followed in bulk meanwhile.

use std::time::Duration;

use tokio::time::Instant;

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_mins(30);
const FIRST_BATCH: usize = 4;
const BATCH_INTERVAL: Duration = Duration::from_secs(1);
/// Both the pause and the batch grow by this factor.
const GROWTH: u32 = 4;
/// Refusals that are further apart than this are unrelated.
const FORGIVEN_AFTER: Duration = Duration::from_mins(10);
/// From this round of refusals on, the watches that still run are given up too.
const ROUNDS_TO_GIVE_UP: u32 = 3;

#[derive(Default)]
pub struct Admission {
    /// The time of the next batch, and its size. `None` admits any number.
    batch: Option<(Instant, usize)>,
    /// Refusals during one pause are one round.
    rounds: u32,
    pause_ends: Option<Instant>,
}

impl Admission {
    pub fn admit(&mut self, now: Instant) -> usize {
        match self.batch {
            None => usize::MAX,
            Some((due, _)) if now < due => 0,
            Some((_, size)) => {
                self.batch = size.checked_mul(GROWTH as usize).map(|next| (now + BATCH_INTERVAL, next));
                size
            }
        }
    }

    /// Every service has a watch again.
    pub fn open(&mut self) {
        self.batch = None;
    }

    pub fn note_refusal(&mut self, now: Instant) {
        self.rounds = match self.pause_ends {
            Some(end) if now < end => self.rounds,
            Some(end) if now < end + FORGIVEN_AFTER => self.rounds + 1,
            _ => 1,
        };
        let pause = FIRST_PAUSE.saturating_mul(GROWTH.saturating_pow(self.rounds - 1)).min(LONGEST_PAUSE);
        let end = self.pause_ends.filter(|end| now < *end).unwrap_or(now + pause);
        (self.pause_ends, self.batch) = (Some(end), Some((end, FIRST_BATCH)));
    }

    pub fn has_given_up(&self) -> bool {
        self.rounds >= ROUNDS_TO_GIVE_UP
    }
}
