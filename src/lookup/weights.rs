//! Fits weights into the 16 bits of an SRV record, and keeps their proportions.

/// HAProxy divides an SRV weight by this and rounds up, which distorts the smallest weight most.
const HAPROXY_STEP: f64 = 256.0;

#[derive(Clone, Copy)]
pub struct Scale(f64);

impl Scale {
    /// Leaves the weights alone if they all fit.
    pub fn fitting(weights: impl Iterator<Item = u32> + Clone) -> Self {
        match weights.clone().all(|weight| weight <= u16::MAX.into()) {
            true => Self(1.0),
            false => Self::filling(weights.map(f64::from)),
        }
    }

    /// Makes them as large as fits, with the smallest a whole number of HAProxy's steps if it can be.
    pub fn filling(weights: impl Iterator<Item = f64>) -> Self {
        let extremes = |(smallest, largest): (f64, f64), weight: f64| (smallest.min(weight), largest.max(weight));
        let (smallest, largest) = weights.filter(|weight| *weight > 0.0).fold((f64::MAX, f64::MIN_POSITIVE), extremes);
        let most = f64::from(u16::MAX) / largest;
        let steps = (smallest * most / HAPROXY_STEP).floor();
        Self(if steps >= 1.0 { steps * HAPROXY_STEP / smallest } else { most })
    }

    /// Only 0 gives 0.
    pub fn apply(self, weight: impl Into<f64>) -> u16 {
        let weight = weight.into();
        if weight > 0.0 { ((weight * self.0).round() as u16).max(1) } else { 0 }
    }
}

#[test]
fn weights_keep_their_proportions_in_srv_and_in_haproxy() {
    let fit = |weights: [u32; 3]| weights.map(|weight| Scale::fitting(weights.into_iter()).apply(weight));
    assert_eq!(fit([950, 65535, 0]), [950, 65535, 0]);
    assert_eq!(fit([950 * 256, 950 * 256, 100 * 256]), [247 * 256, 247 * 256, 26 * 256]);
    assert_eq!(fit([u32::MAX, 1, 0]), [65535, 1, 0]);
}
