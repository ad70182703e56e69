//! Shares the watches on services among a source's mirrors. Datacenters that can be watched whole
//! come first, and the others divide what is left evenly, as far as they have services in use.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use super::mirror::Claim;
use crate::catalog::Text;

/// By datacenter. `None` is the local one.
#[derive(Default)]
pub struct Claims(Mutex<BTreeMap<Option<Text>, Claim>>);

impl Claims {
    /// Records a mirror's claim, and gives how many of its services in use may have watches.
    pub fn share(&self, datacenter: Option<&Text>, claim: Claim, capacity: usize) -> usize {
        let mut claims = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        claims.insert(datacenter.cloned(), claim);
        let (mut left, mut rivals) = (capacity, Vec::new());
        for (_, claim) in claims.iter().filter(|(other, _)| other.as_ref() != datacenter) {
            match *claim {
                Claim::Whole(services) => left = left.saturating_sub(services),
                Claim::InUse(services) => rivals.push(services),
            }
        }
        rivals.sort_unstable_by(|a, b| b.cmp(a));
        loop {
            let even = left / (rivals.len() + 1);
            let Some(modest) = rivals.pop_if(|services| *services <= even) else { return even };
            left -= modest;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_datacenter_keeps_its_watches_and_large_ones_divide_the_rest() {
        let claims = Claims::default();
        let local = || claims.share(None, Claim::InUse(500), 50);
        assert_eq!(local(), 50);
        claims.share(Some(&"small".into()), Claim::Whole(20), 50);
        assert_eq!(local(), 30);
        claims.share(Some(&"quiet".into()), Claim::InUse(2), 50);
        assert_eq!(local(), 28);
        assert_eq!(claims.share(Some(&"busy".into()), Claim::InUse(90), 50), 14);
        assert_eq!(local(), 14);
    }
}
