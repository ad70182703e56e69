//! Divides the limit on open files, so that no kind of client can take the descriptors that
//! sources, health checks and other clients need.

use nix::sys::resource::{Resource, getrlimit, setrlimit};

const LARGEST_RESERVE: usize = 2048;
const MOST_CHECKS: usize = 512;

/// Things of one kind that hold descriptors, such as HTTP connections.
#[derive(Clone, Copy)]
pub struct Pool {
    pub wanted: usize,
    pub descriptors_each: usize,
}

/// Raises the soft limit to the hard one, if the system allows that.
pub fn raise_limit() {
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        setrlimit(Resource::RLIMIT_NOFILE, hard, hard).ok();
    }
}

pub fn limit() -> usize {
    getrlimit(Resource::RLIMIT_NOFILE).map_or(usize::MAX, |(soft, _)| soft.try_into().unwrap_or(usize::MAX))
}

/// How many health checks may run at once, over all sources, and as many probes. They use part of the reserve.
pub fn checks_at_once() -> usize {
    (limit() / 16).clamp(1, MOST_CHECKS)
}

/// The size that each pool may have. After a reserve for sources, checks, listeners and files, the
/// pools get equal numbers of descriptors, and what one does not want goes to the others.
pub fn divide<const N: usize>(limit: usize, pools: [Pool; N]) -> [usize; N] {
    let reserve = (limit / 8 * 3).min(LARGEST_RESERVE);
    let mut left = limit - reserve;
    let mut smallest_first: [usize; N] = std::array::from_fn(|position| position);
    smallest_first.sort_by_key(|&position| pools[position].wanted.saturating_mul(pools[position].descriptors_each));

    let mut sizes = [0; N];
    for (served, position) in smallest_first.into_iter().enumerate() {
        let Pool { wanted, descriptors_each } = pools[position];
        let equal_share = left / (N - served);
        let affordable = equal_share.checked_div(descriptors_each).unwrap_or(usize::MAX);
        sizes[position] = wanted.min(affordable.max(1));
        left = left.saturating_sub(sizes[position] * descriptors_each);
    }
    sizes
}

#[test]
fn pools_share_what_the_reserve_leaves() {
    let pools = |sizes: [(usize, usize); 3]| sizes.map(|(wanted, descriptors_each)| Pool { wanted, descriptors_each });
    let defaults = pools([(16_384, 1), (4096, 2), (1024, 2)]);
    assert_eq!(divide(65_536, defaults), [16_384, 4096, 1024]);
    assert_eq!(divide(1024, defaults), [214, 107, 106]);
    assert_eq!(divide(1024, pools([(usize::MAX, 1), (20, 2), (1024, 0)])), [600, 20, 1024]);
    assert_eq!(divide(0, defaults), [1, 1, 1]);
}
