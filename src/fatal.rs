//! Ends the process when a part of it has died. Without its UDP thread, writer or source, keyway
//! would go on with frozen data and call it live; its supervisor can only help once it exits.

use std::fmt::Display;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

/// The log has a thread of its own, which may be stuck, so it gets this long and no longer.
const TIME_FOR_THE_LOG: Duration = Duration::from_millis(300);

/// Makes a panic on any thread or task end the process.
pub fn exit_on_panic() {
    std::panic::set_hook(Box::new(|panic| exit(format_args!("an internal error (please report it): {panic}"))));
}

/// Runs a part that has no reason to end before `stop` fires. Boxed, so that all parts share one
/// copy of tokio's task code.
pub fn must_last(
    part: &'static str,
    stop: CancellationToken,
    work: impl Future<Output = ()> + Send + 'static,
) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        work.await;
        if !stop.is_cancelled() {
            exit(format_args!("{part} has stopped"));
        }
    })
}

/// The state file is not saved, since what is in memory can no longer be trusted.
pub fn exit(cause: impl Display) -> ! {
    tracing::error!(cause = cause.to_string(), "exiting, so that keyway is restarted");
    std::thread::sleep(TIME_FOR_THE_LOG);
    std::process::exit(1)
}
