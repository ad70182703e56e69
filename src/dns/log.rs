//! Counts each reply, and logs its query if the settings ask for that.

use hickory_proto::rr::{Name, RecordType};
use hickory_proto::serialize::binary::BinDecodable;

use super::client::Client;
use super::config::Config;
use super::encode::Summary;
use super::query::Query;
use super::stats::Counters;

#[inline]
pub(super) fn account(config: &Config, counters: &Counters, client: &Client, query: &Query<'_>, summary: Summary) {
    counters.count_reply(client.transport, query.record_type, summary);
    if config.logs_queries {
        log_query(client, query, summary);
    }
}

#[cold]
fn log_query(client: &Client, query: &Query<'_>, summary: Summary) {
    tracing::info!(
        target: "keyway::query",
        client = %client.ip.to_canonical(),
        transport = client.transport.name(),
        name = Name::from_bytes(query.name).map(|name| name.to_ascii()).unwrap_or_default(),
        r#type = %RecordType::from(query.record_type.0),
        code = summary.code.name(),
        cut = summary.is_cut,
        stale = summary.is_stale,
        "query",
    );
}
