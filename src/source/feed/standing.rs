//! What a feed's condition says of each part, whether it names its parts or gives only their sum.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::catalog::{Extent, PartName, Standing, Topology, ago};
use crate::feed::{Condition, PartCondition};
use crate::format;

const MAX_CAUSE: usize = 500;
/// Ages arrive with the network's delay, so the time that they point to wavers.
const AGE_TOLERANCE: Duration = Duration::from_secs(2);

pub type Reports = BTreeMap<PartName, Report>;

#[derive(Clone, PartialEq)]
pub struct Report {
    pub topology: Arc<Topology>,
    pub state: PartState,
}

#[derive(Clone, PartialEq)]
pub enum PartState {
    Live,
    Stale {
        since: Instant,
        cause: String,
    },
    /// Without a cause, it is still syncing.
    NoData {
        cause: Option<String>,
    },
}

impl Report {
    /// Whether the gateway has yet to hear from this part. One past `max_stale` has been heard.
    pub fn is_awaited(&self) -> bool {
        let is_withheld = self.topology.upstream.as_ref().is_some_and(|upstream| upstream.is_withheld);
        matches!(self.state, PartState::NoData { .. }) && !is_withheld
    }
}

/// `topology` is the feed's last line of that type, and `previous` what this gave the last time.
pub fn reports(feed: &str, condition: &Condition, topology: &format::Topology, previous: &Reports) -> Reports {
    let stale = |name: &PartName, seconds: Option<f64>, cause: String| {
        let last = previous.get(name).and_then(|report| match report.state {
            PartState::Stale { since, .. } => Some(since),
            _ => None,
        });
        PartState::Stale { since: since(seconds, last), cause }
    };
    let mut reports = Reports::new();
    let mut add =
        |name, topology: Topology, state| reports.insert(name, Report { topology: Arc::new(topology), state });
    let whole = Topology { upstream: None, ..topology.clone().into() };

    if condition.parts.is_empty() {
        let cause = cause(condition.error.as_deref());
        for (name, _) in topology.datacenters.iter().filter(|(_, coverage)| **coverage == format::Coverage::Stale) {
            let name = PartName::own(Extent::Datacenter(crate::catalog::fold(name)));
            let state = stale(&name, None, format!("{feed} has lost contact with it"));
            add(name, Topology::default(), state);
        }
        if condition.incomplete {
            add(PartName::own(Extent::Missing), Topology::default(), PartState::NoData { cause: Some(cause.clone()) });
        }
        let state = match condition.is_stale() {
            true => stale(&PartName::MAIN, condition.stale_seconds, format!("{feed} is stale: {cause}")),
            false => PartState::Live,
        };
        add(PartName::MAIN, whole, state);
        return reports;
    }

    // The main part then holds no data. It stands for the connection, and names the datacenter.
    add(PartName::MAIN, Topology { datacenter: whole.datacenter, ..Topology::default() }, PartState::Live);
    for PartCondition { part, state, stale_seconds, error, topology } in &condition.parts {
        let name = PartName::from(part.clone());
        let state = match state {
            Standing::Live => PartState::Live,
            Standing::Stale => stale(&name, *stale_seconds, cause(error.as_deref())),
            Standing::Syncing => PartState::NoData { cause: None },
            Standing::Failed => PartState::NoData { cause: Some(cause(error.as_deref())) },
        };
        if !name.upstream.is_empty() {
            add(name, topology.clone().into(), state);
        }
    }
    reports
}

/// On one line, and of bounded length.
fn cause(error: Option<&str>) -> String {
    let letters = error.unwrap_or("it gave no reason").chars().take(MAX_CAUSE);
    letters.map(|letter| if letter.is_control() { ' ' } else { letter }).collect()
}

/// The time that an age points to, or `last` if that is as good as the same.
fn since(seconds: Option<f64>, last: Option<Instant>) -> Instant {
    let Some(seconds) = seconds else { return last.unwrap_or_else(Instant::now) };
    let time = ago(Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX));
    last.filter(|last| time.max(*last) - time.min(*last) < AGE_TOLERANCE).unwrap_or(time)
}
