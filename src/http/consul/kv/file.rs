//! `kv.state`, in which `save_kv` keeps the held replies: a line with the version, a line with a
//! checksum of the rest, and a line of JSON for each reply.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::held::ReadId;
use crate::kv::KvReply;

pub const FILE_NAME: &str = "kv.state";
const HEADER: &str = "keyway-kv 1";

#[derive(Deserialize, Serialize)]
struct Line {
    /// In base64, as is the body.
    read: String,
    status: u16,
    index: u64,
    /// In milliseconds since 1970.
    read_at: u64,
    body: String,
}

/// Each reply's lag is its age.
pub fn encode(replies: &[(ReadId, KvReply)]) -> serde_json::Result<Vec<u8>> {
    let (now, mut lines) = (SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default(), Vec::new());
    for (id, reply) in replies {
        let line = Line {
            read: BASE64_STANDARD.encode(id),
            status: reply.status,
            index: reply.index,
            read_at: now.saturating_sub(reply.lag.unwrap_or_default()).as_millis() as u64,
            body: BASE64_STANDARD.encode(&reply.body),
        };
        serde_json::to_writer(&mut lines, &line)?;
        lines.push(b'\n');
    }
    Ok([format!("{HEADER}\n{}\n", crc32fast::hash(&lines)).into_bytes(), lines].concat())
}

pub fn decode(file: &[u8]) -> anyhow::Result<Vec<(ReadId, KvReply)>> {
    let rest = str::from_utf8(file).ok().and_then(|text| text.strip_prefix(HEADER)?.strip_prefix('\n'));
    let (checksum, lines) =
        rest.and_then(|rest| rest.split_once('\n')).context("it is damaged, or from a newer keyway")?;
    ensure!(checksum.parse() == Ok(crc32fast::hash(lines.as_bytes())), "it is damaged");
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let reply = |line: &str| {
        let Line { read, status, index, read_at, body } = serde_json::from_str(line)?;
        let id = BASE64_STANDARD.decode(read)?.as_slice().try_into()?;
        let lag = Some(now.saturating_sub(Duration::from_millis(read_at)));
        Ok((id, KvReply { status, index, body: BASE64_STANDARD.decode(body)?.into(), lag }))
    };
    lines.lines().map(reply).collect()
}
