//! Admits one request at a time, going round the clients.

use std::net::IpAddr;
use std::sync::Arc;

use tokio::sync::{Mutex, OwnedMutexGuard};

use super::in_use::InUse;

/// A client's address. All clients of unix sockets count as one, `None`.
pub type Peer = Option<IpAddr>;

/// Its length is bounded by the connections, each of which has one request at a time.
#[derive(Default)]
pub struct FairQueue {
    /// A request takes its client's lock first, so each client has one place in the common line.
    by_client: InUse<Peer, Mutex<()>>,
    common: Arc<Mutex<()>>,
}

/// The next request is admitted when this is dropped.
pub struct Admission {
    _common: OwnedMutexGuard<()>,
    _own: OwnedMutexGuard<()>,
}

impl FairQueue {
    pub async fn admit(&self, client: Peer) -> Admission {
        // tokio's locks are granted in the order in which they were asked for.
        let own = self.by_client.get(client).lock_owned().await;
        Admission { _common: Arc::clone(&self.common).lock_owned().await, _own: own }
    }
}

#[tokio::test]
async fn a_client_waits_for_one_request_of_another_however_many_it_has_sent() {
    let (queue, order) = (FairQueue::default(), std::cell::RefCell::new(Vec::new()));
    let request = async |host: u8| {
        let _admission = queue.admit(Some([10, 0, 0, host].into())).await;
        order.borrow_mut().push(host);
        tokio::task::yield_now().await;
    };
    futures_util::future::join_all([1, 1, 1, 1, 2, 2].map(request)).await;
    assert_eq!(order.into_inner(), [1, 2, 1, 2, 1, 1]);
}
