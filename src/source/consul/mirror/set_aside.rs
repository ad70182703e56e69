//! A service that cannot be read is set aside, so that it harms no other. What is held of it is
//! served as stale, and it is read again at growing intervals.

use std::time::Duration;

use tokio::time::Instant;

use super::{Mirror, Stop};
use crate::catalog::Text;
use crate::source::{Fault, FaultKind};

const FIRST_INTERVAL: Duration = Duration::from_secs(2);
const LONGEST_INTERVAL: Duration = Duration::from_mins(1);
/// If more than this many fail for another reason than their names, the fault is Consul's.
const MOST_FAILING: usize = 16;

/// When the services that are set aside are read next, and the interval before that.
pub struct Retry(Instant, Duration);

/// Whether Consul will not take the name in a URL, as with one that has an unprintable character.
pub fn is_about_the_name(fault: &Fault) -> bool {
    matches!(fault.status(), Some(300..=400 | 404 | 414 | 431))
}

/// Whether a read of one service can fail so while the others work.
pub fn is_about_one_service(fault: &Fault) -> bool {
    is_about_the_name(fault)
        || matches!(fault.kind(), FaultKind::TooLarge | FaultKind::Silent)
        || (fault.kind() == FaultKind::Other && fault.status() == Some(500))
}

impl Mirror {
    pub(super) fn set_aside(&mut self, name: &Text, fault: Fault) -> Result<(), Stop> {
        if !is_about_one_service(&fault) {
            return Err(Stop::Fault(fault));
        }
        if !is_about_the_name(&fault) {
            let others = self.services.set_aside().filter(|(other, fault)| *other != name && !is_about_the_name(fault));
            if others.count() >= MOST_FAILING {
                return Err(Stop::Fault(fault));
            }
        }
        if !self.services.is_set_aside(name) {
            self.retry = Some(Retry(self.now() + FIRST_INTERVAL, FIRST_INTERVAL));
        }
        self.services.fail(name, fault);
        self.unwatch(name);
        Ok(())
    }

    pub(super) fn retry_set_aside(&mut self) {
        let now = self.now();
        let Some(Retry(_, interval)) = self.retry.take_if(|Retry(due, _)| *due <= now) else { return };
        let interval = (interval * 2).min(LONGEST_INTERVAL);
        for (name, _) in self.services.set_aside() {
            self.rereads.add(name);
            self.retry = Some(Retry(now + interval, interval));
        }
    }
}
