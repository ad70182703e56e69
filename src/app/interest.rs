//! Carries what usage knows of the services in use to the sources.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use crate::directory::Directory;
use crate::source::{Interest, Sought};
use crate::usage::Ranked;

const RANKING_INTERVAL: Duration = Duration::from_secs(1);

pub async fn pass_on(directory: Arc<Directory>, interest: Interest) {
    tokio::join!(pass_rankings_on(&directory, &interest), pass_awakenings_on(&directory, &interest));
}

async fn pass_rankings_on(directory: &Arc<Directory>, interest: &Interest) {
    let mut ranked_at = Instant::now();
    loop {
        sleep(RANKING_INTERVAL).await;
        directory.usage.followers.forget_silent();
        if !interest.has_subscribers() {
            continue;
        }
        let (directory, elapsed) = (Arc::clone(directory), std::mem::replace(&mut ranked_at, Instant::now()).elapsed());
        let ranking = spawn_blocking(move || directory.usage.rank(&directory.catalog.snapshot(), elapsed));
        let Ok(ranking) = ranking.await else { return };
        interest.rank(ranking.into_iter().map(sought).collect());
    }
}

async fn pass_awakenings_on(directory: &Directory, interest: &Interest) {
    let (mut own, mut of_followers) = (directory.usage.awakenings(), directory.usage.followers.awakenings());
    loop {
        // An error says only that some were lost, and the next ranking has those.
        let woken = tokio::select! {
            id = own.recv() => id.ok().and_then(|id| {
                let id = Arc::clone(&directory.catalog.load().service(&id)?.service.id);
                Some(Sought { id, weight: 0.0, hops: 0 })
            }),
            ranked = of_followers.recv() => ranked.ok().map(sought),
        };
        woken.into_iter().for_each(|woken| interest.wake(woken));
    }
}

fn sought(Ranked { id, weight, hops }: Ranked) -> Sought {
    Sought { id, weight, hops }
}
