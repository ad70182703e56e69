//! `/ui/pulse`: what the page asks every second. It tells the page that keyway runs, and whether to read anything again.

use std::sync::Arc;
use std::time::SystemTime;

use axum::Json;
use axum::extract::State;
use serde::Serialize;

use crate::http::context::Context;

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Pulse {
    /// Of the whole catalog.
    index: u64,
    /// The page counts ages from this, since the browser's clock may be wrong.
    time: String,
}

pub async fn pulse(State(context): State<Arc<Context>>) -> Json<Pulse> {
    let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
    Json(Pulse { index: context.directory.catalog.load().index, time })
}
