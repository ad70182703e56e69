//! A thread that keeps asking one question, to show what a client sees during a change or a fault.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use hickory_proto::rr::RecordType;

use super::dns::{Dns, Reply};
use super::wait::eventually;

const PAUSE: Duration = Duration::from_millis(10);
/// Five minutes' worth, which is longer than any test.
const MAX_QUERIES: usize = 30_000;

#[derive(Default)]
struct Progress {
    asked: AtomicUsize,
    stop: AtomicBool,
}

pub struct Steady {
    progress: Arc<Progress>,
    thread: Option<JoinHandle<Vec<io::Result<Reply>>>>,
}

impl Steady {
    /// Returns once the first question has been asked.
    pub fn start(dns: Dns, name: &str, kind: RecordType) -> Self {
        let progress = Arc::new(Progress::default());
        let (shared, name) = (progress.clone(), name.to_owned());
        let thread = thread::spawn(move || {
            let mut results = Vec::new();
            while !shared.stop.load(Relaxed) && results.len() < MAX_QUERIES {
                results.push(dns.try_ask(&name, kind));
                shared.asked.store(results.len(), Relaxed);
                thread::sleep(PAUSE);
            }
            results
        });
        let steady = Self { progress, thread: Some(thread) };
        steady.wait_for_more(1);
        steady
    }

    /// Waits until this many more questions have been asked.
    pub fn wait_for_more(&self, count: usize) {
        let goal = self.progress.asked.load(Relaxed) + count;
        eventually("more steady queries", || self.progress.asked.load(Relaxed) >= goal);
    }

    /// Every result in order, including one to a question asked after this call.
    pub fn results(mut self) -> Vec<io::Result<Reply>> {
        self.wait_for_more(2);
        self.progress.stop.store(true, Relaxed);
        self.thread.take().unwrap().join().unwrap()
    }

    /// Every reply in order. Fails if a question got none.
    pub fn replies(self) -> Vec<Reply> {
        let replies: io::Result<_> = self.results().into_iter().collect();
        replies.expect("a reply to every steady query")
    }
}

impl Drop for Steady {
    fn drop(&mut self) {
        self.progress.stop.store(true, Relaxed);
    }
}
