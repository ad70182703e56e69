//! Notices to systemd. Without it they do nothing.

use sd_notify::NotifyState;

/// Means that the listeners are up. A dead registry must not keep a host's resolver from starting.
pub fn ready() {
    sd_notify::notify(&[NotifyState::Ready]).ok();
}

pub fn reloading() {
    if let Ok(now) = NotifyState::monotonic_usec_now() {
        sd_notify::notify(&[NotifyState::Reloading, now]).ok();
    }
}

pub fn stopping() {
    sd_notify::notify(&[NotifyState::Stopping]).ok();
}

pub async fn feed_watchdog() {
    let Some(deadline) = sd_notify::watchdog_enabled() else { return };
    loop {
        sd_notify::notify(&[NotifyState::Watchdog]).ok();
        tokio::time::sleep(deadline / 3).await;
    }
}
