//! How far behind its registry a source may be while it is live, for `/status` and `explain`. It
//! changes by the moment, so it is asked of the source and is no part of a snapshot.

use std::sync::Arc;
use std::time::Duration;

use crate::catalog::{Part, Service, ServiceId, Source, Text};

pub trait Lag: Send + Sync {
    /// The age of the oldest change that may still be unread: of this service, or with `None` of
    /// any. The result is `None` if the source cannot tell.
    fn behind(&self, service: Option<&ServiceId>) -> Option<Duration>;
}

/// The lag of a source that looks for changes at this interval.
pub struct Polled(pub Duration);

/// By source name. A source that has no entry is told of every change as it happens.
#[derive(Default)]
pub struct Lags(Vec<(Text, Arc<dyn Lag>)>);

impl Lag for Polled {
    fn behind(&self, _: Option<&ServiceId>) -> Option<Duration> {
        Some(self.0)
    }
}

impl FromIterator<(Text, Arc<dyn Lag>)> for Lags {
    fn from_iter<I: IntoIterator<Item = (Text, Arc<dyn Lag>)>>(lags: I) -> Self {
        Self(lags.into_iter().collect())
    }
}

impl Lags {
    /// As [`Lag::behind`], with the time that the source has been stale. `None` before it has data.
    pub fn behind(&self, source: &Source, service: Option<&Service>) -> Option<Duration> {
        let age = match service {
            Some(service) => {
                source.parts().iter().filter(|part| service.is_known_to(part.id)).filter_map(Part::age).max()
            }
            None => source.age(),
        };
        let service = service.map(|service| &*service.id);
        let lag = self.0.iter().find(|(name, _)| name == source.name());
        Some(age?.max(lag.map_or(Some(Duration::ZERO), |(_, lag)| lag.behind(service))?))
    }

    /// The worst of the sources that have data.
    pub fn of_any(&self, sources: &[Source]) -> Option<Duration> {
        worst(sources.iter().filter(|source| source.age().is_some()).map(|source| self.behind(source, None)))
    }

    /// The worst of the sources that know the service. `None` for one that was fetched on demand.
    pub fn of_service(&self, sources: &[Source], service: &Service) -> Option<Duration> {
        let knows_it = |source: &&Source| source.parts().iter().any(|part| service.is_known_to(part.id));
        worst(sources.iter().filter(knows_it).map(|source| self.behind(source, Some(service))))
    }
}

/// `None` if any cannot tell, or there are none.
pub fn worst(each: impl Iterator<Item = Option<Duration>>) -> Option<Duration> {
    each.reduce(|a, b| Some(a?.max(b?)))?
}

/// Rounded up, since it is a bound.
pub fn whole_seconds(behind: Duration) -> u64 {
    behind.as_secs().saturating_add(u64::from(behind.subsec_nanos() > 0))
}
