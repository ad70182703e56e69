//! Runs probes again and again, and keeps the latest result of each.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::dial::Dialer;
use super::permits::{PERMITS, Pace};
use super::probe::{Outcome, Probe, Target, Tls};
use super::streak::Streak;
use super::{http, http2, shortage};
use crate::source::Resolver;

const QUEUE: usize = 1024;
const RETRY_AFTER_SHORTAGE: Duration = Duration::from_secs(1);

pub type Results = HashMap<Arc<Probe>, Outcome>;

/// Dropping it stops every probe.
pub struct Prober {
    pub results: Results,
    /// The probes that keyway lacks the resources to run, each with the cause.
    blocked: HashMap<Arc<Probe>, String>,
    running: HashMap<Arc<Probe>, AbortOnDropHandle<()>>,
    resolver: Arc<dyn Resolver>,
    sender: mpsc::Sender<(Arc<Probe>, Report)>,
    reports: mpsc::Receiver<(Arc<Probe>, Report)>,
}

#[derive(Clone, PartialEq)]
enum Report {
    Outcome(Outcome),
    /// The last outcome stays.
    Shortage(String),
}

impl Prober {
    pub fn new(resolver: Arc<dyn Resolver>) -> Self {
        let (sender, reports) = mpsc::channel(QUEUE);
        let (results, blocked, running) = Default::default();
        Self { results, blocked, running, resolver, sender, reports }
    }

    /// Probes that run already go on undisturbed.
    pub fn run_only(&mut self, probes: HashSet<Arc<Probe>>) {
        self.running.retain(|probe, _| probes.contains(probe));
        self.results.retain(|probe, _| probes.contains(probe));
        self.blocked.retain(|probe, _| probes.contains(probe));
        // The system's CAs are read once, so that must not first happen when descriptors have run out.
        if probes.iter().any(|probe| probe.tls.is_some()) {
            Tls::default().config().ok();
        }
        for probe in probes {
            self.running.entry(Arc::clone(&probe)).or_insert_with(|| {
                AbortOnDropHandle::new(tokio::spawn(repeat(probe, Arc::clone(&self.resolver), self.sender.clone())))
            });
        }
    }

    pub fn has_all_results(&self) -> bool {
        self.results.len() == self.running.len()
    }

    /// What to tell the operator, if some probes cannot run.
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
        for (probe, report) in reports.into_iter().filter(|(probe, _)| self.running.contains_key(probe)) {
            match report {
                Report::Outcome(outcome) => {
                    self.blocked.remove(&probe);
                    self.results.insert(probe, outcome);
                }
                Report::Shortage(cause) => {
                    self.blocked.insert(probe, cause);
                }
            }
        }
    }
}

async fn repeat(probe: Arc<Probe>, resolver: Arc<dyn Resolver>, reports: mpsc::Sender<(Arc<Probe>, Report)>) {
    let (mut streak, mut pace) = (Streak::default(), Pace::Unknown);
    let (mut believed, mut reported) = (None, None);
    // The first pause is shortened at random, so that checks do not stay in step.
    let mut next_pause = probe.interval.mul_f64(0.5 + fastrand::f64() / 2.0);
    loop {
        let (report, pause) = match run(&probe, &*resolver, &mut pace).await {
            Report::Outcome(outcome) => {
                if let Some(status) = streak.count(outcome.status, probe.thresholds) {
                    believed = Some(Outcome { status, ..outcome });
                }
                (believed.clone().map(Report::Outcome), std::mem::replace(&mut next_pause, probe.interval))
            }
            shortage => (Some(shortage), probe.interval.min(RETRY_AFTER_SHORTAGE)),
        };
        if let Some(report) = report.filter(|report| reported.as_ref() != Some(report)) {
            reported = Some(report.clone());
            if reports.send((Arc::clone(&probe), report)).await.is_err() {
                return;
            }
        }
        tokio::time::sleep(pause).await;
    }
}

async fn run(probe: &Probe, resolver: &dyn Resolver, pace: &mut Pace) -> Report {
    let dialer = Dialer { resolver, tls: probe.tls.as_ref() };
    // The box keeps a probe that is only waiting for its next run small.
    let in_time = || async { tokio::time::timeout(probe.timeout, Box::pin(attempt(probe, dialer))).await.ok() };
    let outcome = match PERMITS.run(pace, in_time).await {
        Some(Ok(outcome)) => outcome,
        Some(Err(failure)) if shortage::explains(&failure) => {
            return Report::Shortage(failure.root_cause().to_string());
        }
        Some(Err(failure)) if failure.chain().count() == 1 => Outcome::critical(failure),
        Some(Err(failure)) => Outcome::critical(format!("{failure}: {}", failure.root_cause())),
        None => Outcome::critical(format!("no answer within {}", humantime::format_duration(probe.timeout))),
    };
    Report::Outcome(outcome)
}

async fn attempt(probe: &Probe, dialer: Dialer<'_>) -> anyhow::Result<Outcome> {
    match &probe.target {
        Target::Tcp(target) => dialer.connect(target, &[]).await.map(|_| Outcome::PASSING),
        Target::Udp(target) => dialer.send_datagram(target, probe.timeout).await.map(|()| Outcome::PASSING),
        Target::Http(request) => http::fetch(dialer, request).await,
        Target::H2ping(server) => http2::ping(dialer, server).await,
        Target::Grpc { server, service } => http2::grpc_health(dialer, server, service).await,
    }
}
