//! Runs trials again and again, and keeps the latest result of each.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::dial::Dialer;
use super::permits::{PERMITS, Pace};
use super::streak::Streak;
use super::trial::{Outcome, Target, Tls, Trial};
use super::{http, http2};
use crate::net::shortage;
use crate::source::Resolver;

const QUEUE: usize = 1024;
const RETRY_AFTER_SHORTAGE: Duration = Duration::from_secs(1);

pub type Results = HashMap<Arc<Trial>, Outcome>;

/// Dropping it stops every trial.
pub struct Runner {
    pub results: Results,
    news: HashSet<Arc<Trial>>,
    has_read_roots: bool,
    /// The trials that keyway lacks the resources to run, each with the cause.
    blocked: HashMap<Arc<Trial>, String>,
    running: HashMap<Arc<Trial>, AbortOnDropHandle<()>>,
    resolver: Arc<dyn Resolver>,
    sender: mpsc::Sender<(Arc<Trial>, Report)>,
    reports: mpsc::Receiver<(Arc<Trial>, Report)>,
}

#[derive(Clone, PartialEq)]
enum Report {
    Outcome(Outcome),
    /// The last outcome stays.
    Shortage(String),
}

impl Runner {
    pub fn new(resolver: Arc<dyn Resolver>) -> Self {
        let (sender, reports) = mpsc::channel(QUEUE);
        let (results, news, blocked, running) = Default::default();
        Self { results, news, has_read_roots: false, blocked, running, resolver, sender, reports }
    }

    /// A trial that runs already goes on undisturbed.
    pub fn run(&mut self, trial: Arc<Trial>) {
        // The system's CAs are read once, so that must not first happen when descriptors have run out.
        if trial.tls.is_some() && !std::mem::replace(&mut self.has_read_roots, true) {
            Tls::default().config().ok();
        }
        self.running.entry(Arc::clone(&trial)).or_insert_with(|| {
            AbortOnDropHandle::new(tokio::spawn(repeat(trial, Arc::clone(&self.resolver), self.sender.clone())))
        });
    }

    pub fn stop(&mut self, trial: &Trial) {
        self.running.remove(trial);
        self.results.remove(trial);
        self.blocked.remove(trial);
    }

    /// The trials that have had a new result since the last call.
    pub fn take_news(&mut self) -> HashSet<Arc<Trial>> {
        std::mem::take(&mut self.news)
    }

    pub fn has_all_results(&self) -> bool {
        self.results.len() == self.running.len()
    }

    /// What to tell the operator, if some trials cannot run.
    pub fn shortage(&self) -> Option<String> {
        let cause = self.blocked.values().min()?;
        Some(format!(
            "keyway lacks the resources to run some checks, so they keep their last results ({cause}); \
             raise its limit on open files"
        ))
    }

    /// Waits for a change, and takes in all that there are. Safe to cancel.
    pub async fn changed(&mut self) {
        let mut reports = Vec::new();
        self.reports.recv_many(&mut reports, QUEUE).await;
        for (trial, report) in reports.into_iter().filter(|(trial, _)| self.running.contains_key(trial)) {
            match report {
                Report::Outcome(outcome) => {
                    self.blocked.remove(&trial);
                    self.news.insert(Arc::clone(&trial));
                    self.results.insert(trial, outcome);
                }
                Report::Shortage(cause) => {
                    self.blocked.insert(trial, cause);
                }
            }
        }
    }
}

async fn repeat(trial: Arc<Trial>, resolver: Arc<dyn Resolver>, reports: mpsc::Sender<(Arc<Trial>, Report)>) {
    let (mut streak, mut pace) = (Streak::default(), Pace::Unknown);
    let (mut believed, mut reported) = (None, None);
    // The first pause is shortened at random, so that checks do not stay in step.
    let mut next_pause = trial.interval.mul_f64(0.5 + fastrand::f64() / 2.0);
    loop {
        let (report, pause) = match run(&trial, &*resolver, &mut pace).await {
            Report::Outcome(outcome) => {
                if let Some(status) = streak.count(outcome.status, trial.thresholds) {
                    believed = Some(Outcome { status, ..outcome });
                }
                (believed.clone().map(Report::Outcome), std::mem::replace(&mut next_pause, trial.interval))
            }
            shortage => (Some(shortage), trial.interval.min(RETRY_AFTER_SHORTAGE)),
        };
        if let Some(report) = report.filter(|report| reported.as_ref() != Some(report)) {
            reported = Some(report.clone());
            if reports.send((Arc::clone(&trial), report)).await.is_err() {
                return;
            }
        }
        tokio::time::sleep(pause).await;
    }
}

async fn run(trial: &Trial, resolver: &dyn Resolver, pace: &mut Pace) -> Report {
    let dialer = Dialer { resolver, tls: trial.tls.as_ref() };
    // The box keeps a trial that is only waiting for its next run small.
    let in_time = || async { tokio::time::timeout(trial.timeout, Box::pin(attempt(trial, dialer))).await.ok() };
    let outcome = match PERMITS.run(pace, in_time).await {
        Some(Ok(outcome)) => outcome,
        Some(Err(failure)) if shortage::explains(&failure) => {
            return Report::Shortage(failure.root_cause().to_string());
        }
        Some(Err(failure)) if failure.chain().count() == 1 => Outcome::critical(failure),
        Some(Err(failure)) => Outcome::critical(format!("{failure}: {}", failure.root_cause())),
        None => Outcome::critical(format!("no answer within {}", humantime::format_duration(trial.timeout))),
    };
    Report::Outcome(outcome)
}

async fn attempt(trial: &Trial, dialer: Dialer<'_>) -> anyhow::Result<Outcome> {
    match &trial.target {
        Target::Tcp(target) => dialer.connect(target, &[]).await.map(|_| Outcome::PASSING),
        Target::Udp(target) => dialer.send_datagram(target, trial.timeout).await.map(|()| Outcome::PASSING),
        Target::Http(request) => http::fetch(dialer, request).await,
        Target::H2ping(server) => http2::ping(dialer, server).await,
        Target::Grpc { server, service } => http2::grpc_health(dialer, server, service).await,
    }
}
