//! The names that are most often asked for in vain, and by whom: how an operator finds the
//! clients of a service that was removed.

use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

const NAMES: usize = 128;
const CLIENTS: usize = 8;

#[derive(Default)]
pub struct Misses(Mutex<Vec<Ranked>>);

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Miss {
    pub name: String,
    /// An estimate under heavy load, when misses are sampled.
    pub count: u64,
    /// The most recent first.
    #[schema(value_type = Vec<String>)]
    pub clients: Vec<IpAddr>,
}

struct Ranked {
    miss: Miss,
    /// The count plus that of the names it displaced. Evicting the lowest lets a frequent name
    /// outlast any flood of random ones (the space-saving algorithm).
    score: u64,
}

impl Misses {
    /// Never waits, and stops allocating once the list is full: it runs on the answering threads.
    pub fn record(&self, name: &str, client: IpAddr, count: u64) {
        let Ok(mut entries) = self.0.try_lock() else { return };
        let position = entries.iter().position(|entry| entry.miss.name == name).unwrap_or_else(|| {
            if entries.len() < NAMES {
                let miss = Miss { name: String::with_capacity(255), count: 0, clients: Vec::with_capacity(CLIENTS) };
                entries.push(Ranked { miss, score: 0 });
            }
            let lowest = (0..entries.len()).min_by_key(|position| entries[*position].score).unwrap_or_default();
            let miss = &mut entries[lowest].miss;
            name.clone_into(&mut miss.name);
            miss.count = 0;
            miss.clients.clear();
            lowest
        });
        let Ranked { miss, score } = &mut entries[position];
        *score += count;
        miss.count += count;
        miss.clients.retain(|known| *known != client);
        miss.clients.truncate(CLIENTS - 1);
        miss.clients.insert(0, client);
    }

    /// The most frequent first.
    pub fn top(&self) -> Vec<Miss> {
        let entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut top: Vec<Miss> = entries.iter().map(|entry| entry.miss.clone()).collect();
        drop(entries);
        top.sort_by(|a, b| b.count.cmp(&a.count).then_with(|| a.name.cmp(&b.name)));
        top
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frequent_name_outlasts_a_flood_of_random_ones() {
        let misses = Misses::default();
        let client = |last: u64| IpAddr::from([10, 0, 0, last as u8]);
        for round in 0..5000 {
            misses.record(&format!("random-{round}"), client(0), 1);
            if round % 50 == 0 {
                misses.record("gone.service.consul", client(round / 50), 1);
            }
        }
        let top = misses.top();
        assert_eq!(top.len(), NAMES);
        assert_eq!((top[0].name.as_str(), top[0].count), ("gone.service.consul", 100));
        assert_eq!(top[0].clients, (92..100).rev().map(client).collect::<Vec<_>>());
    }
}
