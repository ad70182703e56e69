//! `keyway watch`: prints every change, and outlasts a restart of the server.

use std::ops::ControlFlow;
use std::time::SystemTime;

use anyhow::ensure;
use reqwest::StatusCode;

use super::Exit;
use super::client::{Client, MAX_REPLY, Query, Unreachable};
use super::get::Answer;
use super::output;
use crate::http::ErrorBody;
use crate::source::{Attempt, Fault, repeat};

struct Watch<'a> {
    query: &'a Query,
    client: Client,
    /// `None` before the first result.
    is_connected: Option<bool>,
    end: &'a mut anyhow::Result<Exit>,
}

pub async fn run(query: &Query) -> anyhow::Result<Exit> {
    let mut end = Ok(Exit::Done);
    repeat(Watch { query, client: Client::new(&query.connection)?, is_connected: None, end: &mut end }).await;
    end
}

impl Attempt for Watch<'_> {
    async fn attempt(&mut self) -> Result<ControlFlow<()>, Fault> {
        *self.end = match self.follow().await {
            Err(error) if error.is::<Unreachable>() && self.is_connected.is_some() => return Err(Fault::new(error)),
            end => end,
        };
        Ok(ControlFlow::Break(()))
    }

    async fn failed(&mut self, _: Fault) {
        if self.is_connected.replace(false) == Some(true) {
            output::note("warning", "lost the connection to keyway; trying again");
        }
    }
}

impl Watch<'_> {
    /// Returns only if there is nothing to watch, nobody reads, or the connection ends.
    async fn follow(&mut self) -> anyhow::Result<Exit> {
        let request = self.query.request(&self.client, "", "/name").query(&[("watch", "true")]);
        let mut response = self.client.send(request).await?;
        if response.status() == StatusCode::SERVICE_UNAVAILABLE {
            return Err(self.client.refusal(response).await);
        }
        if response.status() != StatusCode::OK {
            let failure: ErrorBody = self.client.parse(&self.client.body(response).await?)?;
            output::note("error", &failure.error);
            return Ok(Exit::Unknown);
        }
        let mut line = Vec::new();
        while let Ok(Some(chunk)) = response.chunk().await {
            for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(piece);
                ensure!(line.len() <= MAX_REPLY, "a result is over {} MiB: watch less", MAX_REPLY >> 20);
                if line.ends_with(b"\n") && !self.show(&std::mem::take(&mut line))? {
                    return Ok(Exit::Done);
                }
            }
        }
        Err(self.client.unreachable("the connection ended").into())
    }

    /// Returns whether anybody reads.
    fn show(&mut self, line: &[u8]) -> anyhow::Result<bool> {
        let answer: Answer = self.client.parse(line)?;
        let gap = if self.is_connected.replace(true).is_some() { "\n" } else { "" };
        if self.query.connection.json {
            return Ok(output::print_json(line)?);
        }
        let stale = if matches!(&answer, Answer::Service(service) if service.head.stale) { " (stale)" } else { "" };
        let heading = format!("{gap}{}{stale}\n", humantime::format_rfc3339_seconds(SystemTime::now()));
        Ok(output::print(&[heading.as_bytes(), answer.page().as_bytes()].concat())?)
    }
}
