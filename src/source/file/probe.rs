//! Runs `tcp` and `http` checks, and keeps the latest result of each.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};
use reqwest::{Certificate, Client, StatusCode, redirect};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, mpsc};
use tokio_util::task::AbortOnDropHandle;

use super::check::{Probe, Request, Target};
use crate::catalog::{Address, Status};
use crate::source::Resolver;

const MAX_AT_ONCE: usize = 128;
const MAX_REDIRECTS: usize = 10;

pub type Results = HashMap<Arc<Probe>, Outcome>;

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub status: Status,
    pub output: String,
}

/// Dropping it stops every check.
pub struct Prober {
    pub results: Results,
    running: HashMap<Arc<Probe>, AbortOnDropHandle<()>>,
    shared: Arc<Shared>,
    changes: mpsc::Receiver<(Arc<Probe>, Outcome)>,
}

struct Shared {
    resolver: Arc<dyn Resolver>,
    turns: Semaphore,
    /// By whether it verifies certificates, then by whether it follows redirects.
    clients: [[OnceLock<Result<Client, String>>; 3]; 2],
    changes: mpsc::Sender<(Arc<Probe>, Outcome)>,
}

/// Lets reqwest find hosts as every source does.
struct Names(Arc<dyn Resolver>);

/// Consul's rule: a status changes only after enough results in a row.
#[derive(Default)]
struct Streak {
    successes: u32,
    failures: u32,
    status: Option<Status>,
}

impl Prober {
    pub fn new(resolver: Arc<dyn Resolver>) -> Self {
        let (sender, changes) = mpsc::channel(MAX_AT_ONCE);
        let shared =
            Shared { resolver, turns: Semaphore::new(MAX_AT_ONCE), clients: Default::default(), changes: sender };
        Self { results: Results::default(), running: HashMap::default(), shared: Arc::new(shared), changes }
    }

    /// Probes that run already go on undisturbed.
    pub fn run_only(&mut self, probes: HashSet<Arc<Probe>>) {
        self.running.retain(|probe, _| probes.contains(probe));
        self.results.retain(|probe, _| probes.contains(probe));
        for probe in probes {
            let start = || AbortOnDropHandle::new(tokio::spawn(Arc::clone(&self.shared).watch(Arc::clone(&probe))));
            self.running.entry(Arc::clone(&probe)).or_insert_with(start);
        }
    }

    pub fn has_all_results(&self) -> bool {
        self.results.len() == self.running.len()
    }

    /// Waits for a result to change, and takes in all that have. Safe to cancel.
    pub async fn changed(&mut self) {
        let mut changes = Vec::new();
        self.changes.recv_many(&mut changes, MAX_AT_ONCE).await;
        self.results.extend(changes.into_iter().filter(|(probe, _)| self.running.contains_key(probe)));
    }
}

impl Shared {
    async fn watch(self: Arc<Self>, probe: Arc<Probe>) {
        let (mut streak, mut last) = (Streak::default(), None);
        // The first pause is shortened at random, so that checks do not stay in step.
        let mut pause = probe.interval.mul_f64(0.5 + fastrand::f64() / 2.0);
        loop {
            let result = self.run(&probe).await;
            let outcome = streak.count(result.status, &probe).map(|status| Outcome { status, ..result });
            if let Some(outcome) = outcome.filter(|outcome| last.as_ref() != Some(outcome)) {
                last = Some(outcome.clone());
                if self.changes.send((Arc::clone(&probe), outcome)).await.is_err() {
                    return;
                }
            }
            tokio::time::sleep(std::mem::replace(&mut pause, probe.interval)).await;
        }
    }

    async fn run(&self, probe: &Probe) -> Outcome {
        let _turn = self.turns.acquire().await;
        let attempt = async {
            match &probe.target {
                Target::Tcp(host, port) => self.connect(host, *port).await,
                Target::Http(request) => self.fetch(request).await,
            }
        };
        let late = |_| Err(format!("no answer within {}", humantime::format_duration(probe.timeout)));
        let result = tokio::time::timeout(probe.timeout, attempt).await.unwrap_or_else(late);
        result.unwrap_or_else(|output| Outcome { status: Status::Critical, output })
    }

    async fn connect(&self, host: &Address, port: u16) -> Result<Outcome, String> {
        let ips = match host {
            Address::Ip(ip) => vec![*ip],
            Address::Host(name) => self.resolver.resolve(name).await.map_err(|fault| fault.to_string())?,
        };
        let addresses: Vec<_> = ips.into_iter().map(|ip| SocketAddr::new(ip, port)).collect();
        TcpStream::connect(&*addresses)
            .await
            .map_err(|error| format!("cannot connect to {host} port {port}: {error}"))?;
        Ok(Outcome { status: Status::Passing, output: String::new() })
    }

    /// The output has neither the URL nor the body, which may hold secrets.
    async fn fetch(&self, request: &Request) -> Result<Outcome, String> {
        let mut call = self.client(request)?.request(request.method.clone(), request.url.clone());
        call = call.headers(request.headers.iter().cloned().collect());
        if !request.body.is_empty() {
            call = call.body(request.body.clone());
        }
        let code = call.send().await.map_err(root_cause)?.status();
        let status = match code {
            code if code.is_success() => Status::Passing,
            StatusCode::TOO_MANY_REQUESTS => Status::Warning,
            _ => Status::Critical,
        };
        Ok(Outcome { status, output: format!("HTTP {code}") })
    }

    fn client(&self, request: &Request) -> Result<Client, String> {
        let redirects = match (request.follows_redirects, request.headers.is_empty()) {
            (false, _) => Redirects::None,
            (true, false) => Redirects::SameOrigin,
            (true, true) => Redirects::Any,
        };
        let build = || {
            let roots = rustls_native_certs::load_native_certs().certs;
            Client::builder()
                .no_proxy()
                .redirect(redirects.policy())
                .referer(false)
                .pool_max_idle_per_host(0)
                .user_agent("keyway health check")
                .dns_resolver(Names(Arc::clone(&self.resolver)))
                .tls_certs_only(roots.iter().filter_map(|root| Certificate::from_der(root).ok()))
                .tls_danger_accept_invalid_certs(!request.verifies)
                .build()
                .map_err(root_cause)
        };
        self.clients[usize::from(request.verifies)][redirects as usize].get_or_init(build).clone()
    }
}

#[derive(Clone, Copy)]
enum Redirects {
    None,
    /// For a check with headers of its own, which may hold a token.
    SameOrigin,
    Any,
}

impl Redirects {
    fn policy(self) -> redirect::Policy {
        redirect::Policy::custom(move |attempt| {
            let is_same_origin =
                attempt.previous().first().is_some_and(|first| first.origin() == attempt.url().origin());
            match (self, is_same_origin) {
                (Self::None, _) | (Self::SameOrigin, false) => attempt.stop(),
                _ => redirect::Policy::limited(MAX_REDIRECTS).redirect(attempt),
            }
        })
    }
}

fn root_cause(error: reqwest::Error) -> String {
    format!("the request failed: {}", anyhow::Error::from(error.without_url()).root_cause())
}

impl reqwest::dns::Resolve for Names {
    fn resolve(&self, name: reqwest::dns::Name) -> reqwest::dns::Resolving {
        let resolver = Arc::clone(&self.0);
        Box::pin(async move {
            let ips = resolver.resolve(name.as_str()).await.map_err(|fault| fault.to_string())?;
            Ok(Box::new(ips.into_iter().map(|ip| SocketAddr::new(ip, 0))) as reqwest::dns::Addrs)
        })
    }
}

impl Streak {
    /// The status after this result, or `None` if the result is not yet believed. The very first
    /// is believed at once, as there is nothing else to go by.
    fn count(&mut self, result: Status, probe: &Probe) -> Option<Status> {
        let believed = if result == Status::Critical {
            (self.successes, self.failures) = (0, self.failures.saturating_add(1));
            if self.failures >= probe.failures_before_critical {
                Some(Status::Critical)
            } else {
                let warns = self.failures >= probe.failures_before_warning && self.status != Some(Status::Critical);
                warns.then_some(Status::Warning)
            }
        } else {
            (self.successes, self.failures) = (self.successes.saturating_add(1), 0);
            (self.successes >= probe.success_before_passing).then_some(result)
        };
        let believed = if self.status.is_none() { Some(result) } else { believed };
        self.status = believed.or(self.status);
        believed
    }
}
