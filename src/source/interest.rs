//! Which services are in use, for a source that cannot follow every service equally closely.

use std::sync::Arc;

use tokio::sync::{broadcast, watch};

use crate::catalog::ServiceId;

/// A source that falls further behind than this loses the oldest, which the next ranking makes up for.
const AWAKENINGS_KEPT: usize = 256;

/// The app writes to it, and sources subscribe. Clones share everything.
#[derive(Clone)]
pub struct Interest {
    ranking: watch::Sender<Ranking>,
    awakenings: broadcast::Sender<Sought>,
}

/// The services in use, the heaviest first.
pub type Ranking = Arc<[Sought]>;

#[derive(Clone, Debug, PartialEq)]
pub struct Sought {
    /// It names its datacenter, the local one too.
    pub id: Arc<ServiceId>,
    /// In asks a second, after each client has been cut down to its share.
    pub weight: f32,
    /// How many keyways have passed it up. 0 if it is in use here.
    pub hops: u8,
}

pub struct Subscription {
    ranking: watch::Receiver<Ranking>,
    awakenings: broadcast::Receiver<Sought>,
}

pub enum Shift {
    Ranked(Ranking),
    /// It is asked for after a quiet spell, which cannot wait for the next ranking.
    Woken(Sought),
}

impl Default for Interest {
    fn default() -> Self {
        Self { ranking: watch::Sender::default(), awakenings: broadcast::Sender::new(AWAKENINGS_KEPT) }
    }
}

impl Interest {
    pub fn has_subscribers(&self) -> bool {
        self.ranking.receiver_count() > 0
    }

    pub fn rank(&self, ranking: Ranking) {
        self.ranking.send_if_modified(|held| *std::mem::replace(held, Arc::clone(&ranking)) != *ranking);
    }

    pub fn wake(&self, sought: Sought) {
        // Fails only when nobody subscribes.
        self.awakenings.send(sought).ok();
    }

    /// Its first shift is the current ranking.
    pub fn subscribe(&self) -> Subscription {
        let mut ranking = self.ranking.subscribe();
        ranking.mark_changed();
        Subscription { ranking, awakenings: self.awakenings.subscribe() }
    }
}

impl Subscription {
    /// Loses nothing if it is cancelled.
    pub async fn next(&mut self) -> Shift {
        loop {
            tokio::select! {
                biased;
                Ok(()) = self.ranking.changed() => return Shift::Ranked(Arc::clone(&self.ranking.borrow_and_update())),
                woken = self.awakenings.recv() => match woken {
                    Ok(sought) => return Shift::Woken(sought),
                    Err(broadcast::error::RecvError::Lagged(_)) => {}
                    Err(broadcast::error::RecvError::Closed) => std::future::pending().await,
                },
            }
        }
    }
}
