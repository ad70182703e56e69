//! Thousands of open HTTP streams, read on one thread.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::Instant;

use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

use crate::support::wait::DEADLINE;

pub struct Streams {
    connections: Vec<TcpStream>,
    runtime: Runtime,
}

impl Streams {
    pub fn open(server: SocketAddr, path: &str, count: u32) -> Self {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let request = format!("GET {path} HTTP/1.1\r\nHost: {server}\r\n\r\n");
        let open = async || {
            let mut connection = TcpStream::connect(server).await.unwrap();
            connection.write_all(request.as_bytes()).await.unwrap();
            let mut status = [0; 12];
            timeout(DEADLINE, connection.read_exact(&mut status)).await.unwrap().unwrap();
            assert_eq!(String::from_utf8_lossy(&status), "HTTP/1.1 200", "GET {path}");
            connection
        };
        Self { connections: (0..count).map(|_| runtime.block_on(open())).collect(), runtime }
    }

    /// When each stream delivered `text`.
    pub fn read_until(&self, text: &str) -> Vec<Instant> {
        let all = join_all(self.connections.iter().map(|connection| read_until(connection, text)));
        let arrivals = self.runtime.block_on(async { timeout(DEADLINE, all).await });
        arrivals.unwrap_or_else(|_| panic!("not every stream delivered {text:?} in {DEADLINE:?}"))
    }
}

async fn read_until(connection: &TcpStream, text: &str) -> Instant {
    let mut input = Vec::new();
    loop {
        connection.readable().await.unwrap();
        input.reserve(8 << 10);
        match connection.try_read_buf(&mut input) {
            Ok(1..) => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
            other => panic!("a stream ended before {text:?}: {other:?}"),
        }
        if str::from_utf8(&input).unwrap().contains(text) {
            return Instant::now();
        }
        // The text may straddle two reads.
        input.drain(..input.len().saturating_sub(text.len()));
    }
}
