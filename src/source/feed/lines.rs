//! Cuts a connection into lines, within bounds on their length and on silence.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::timeout;
use tokio_util::codec::{AnyDelimiterCodec, Decoder};

use crate::feed::{PACKED, Unpacker};
use crate::source::Fault;
use crate::source::remote::Reply;

pub const MAX_LINE: usize = 32 << 20;
const READ_SIZE: usize = 16 * 1024;

pub enum Input {
    Bare(Box<dyn AsyncRead + Send + Unpin>),
    Http(Box<Reply>),
    Packed(Box<Reply>, Unpacker),
}

impl Input {
    pub fn of(reply: Reply) -> Self {
        match reply.header("content-encoding").is_some_and(|coding| coding.eq_ignore_ascii_case(PACKED)) {
            true => Self::Packed(Box::new(reply), Unpacker::new()),
            false => Self::Http(Box::new(reply)),
        }
    }
}

pub struct Lines {
    input: Input,
    /// What messages call the feed.
    name: String,
    patience: Duration,
    buffer: BytesMut,
    /// `LinesCodec` would refuse a whole line for one byte that is not UTF-8.
    codec: AnyDelimiterCodec,
    /// That of the line last returned.
    pub number: u64,
}

impl Lines {
    pub fn new(input: Input, name: String, patience: Duration) -> Self {
        let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_LINE);
        Self { input, name, patience, buffer: BytesMut::new(), codec, number: 0 }
    }

    /// A feed has no proper end, so that is a fault too.
    pub async fn next(&mut self) -> Result<Bytes, Fault> {
        loop {
            // Skipping a long line would make a large service look absent.
            let line = self.codec.decode(&mut self.buffer);
            let too_long = |_| self.fault(&format!("sent a line of over {} MiB; split that service", MAX_LINE >> 20));
            if let Some(line) = line.map_err(too_long)? {
                self.number += 1;
                return Ok(line);
            }
            if timeout(self.patience, self.fill()).await.map_err(|_| self.silent())?? {
                continue;
            }
            // A script's last line may lack its newline. One that was cut short is not an object.
            if !self.buffer.trim_ascii_end().ends_with(b"}") {
                return Err(self.fault("closed the connection; check its log, and that it keeps the connection open"));
            }
            self.buffer.extend_from_slice(b"\n");
        }
    }

    pub fn is_packed(&self) -> bool {
        matches!(self.input, Input::Packed(..))
    }

    pub fn fault(&self, what: &str) -> Fault {
        Fault::new(format!("{} {what}", self.name))
    }

    /// False at the end of the input.
    async fn fill(&mut self) -> Result<bool, Fault> {
        match &mut self.input {
            Input::Http(reply) => Ok(reply.chunk().await?.map(|chunk| self.buffer.extend_from_slice(&chunk)).is_some()),
            Input::Packed(reply, unpacker) => {
                // A small chunk may unpack to a great deal, and other tasks must have their turn meanwhile.
                tokio::task::coop::consume_budget().await;
                match unpacker.unpack() {
                    Ok([]) => return Ok(reply.chunk().await?.map(|chunk| unpacker.supply(chunk)).is_some()),
                    Ok(unpacked) => self.buffer.extend_from_slice(unpacked),
                    Err(_) => return Err(self.fault("sent damaged compressed data; check the proxies in between")),
                }
                Ok(true)
            }
            Input::Bare(stream) => {
                self.buffer.reserve(READ_SIZE);
                let read = stream.read_buf(&mut self.buffer).await;
                Ok(read.map_err(|error| self.fault(&format!("broke off: {error}; check its log")))? > 0)
            }
        }
    }

    fn silent(&self) -> Fault {
        let patience = humantime::format_duration(self.patience);
        self.fault(&match self.input {
            Input::Bare(_) if self.number == 0 => {
                format!("sent nothing for {patience}; if it is an HTTP server, write http:// or set http_over_unix")
            }
            _ => format!("sent no heartbeat for {patience}; check that it is not frozen or cut off"),
        })
    }
}
