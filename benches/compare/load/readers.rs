//! HTTP clients that ask again as soon as they have read a reply, all on one thread.

use std::cell::Cell;
use std::net::SocketAddr;
use std::thread::scope;

use futures_util::future::join_all;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::runtime::Builder;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::support::wait::DEADLINE;

#[derive(Clone, Copy)]
pub struct Readers<'a> {
    pub server: SocketAddr,
    pub count: u32,
    pub path: &'a str,
    /// Whether each request carries the last reply's index, as a watcher's does. `path` must have a query.
    pub blocks: bool,
}

struct Connection<'a> {
    stream: BufReader<TcpStream>,
    body_bytes: &'a Cell<u64>,
}

impl Readers<'_> {
    /// Runs `work` once every reader's first reply has begun. Also gives the bytes of bodies that were read.
    pub fn during<T>(self, work: impl FnOnce() -> T) -> (T, u64) {
        let (stop, (has_begun, begun)) = (CancellationToken::new(), std::sync::mpsc::channel());
        let read = || {
            let body_bytes = Cell::new(0);
            let readers = join_all((0..self.count).map(|_| self.read_on(&body_bytes, || has_begun.send(()).unwrap())));
            Builder::new_current_thread().enable_all().build().unwrap().block_on(stop.run_until_cancelled(readers));
            body_bytes.get()
        };
        scope(|scope| {
            let (readers, stop_on_panic) = (scope.spawn(read), stop.clone().drop_guard());
            (0..self.count).for_each(|_| begun.recv_timeout(DEADLINE).expect("a reader got no reply"));
            let result = work();
            drop(stop_on_panic);
            (result, readers.join().unwrap())
        })
    }

    async fn read_on(self, body_bytes: &Cell<u64>, on_first_reply: impl FnOnce()) {
        let stream = BufReader::with_capacity(128 << 10, TcpStream::connect(self.server).await.unwrap());
        let mut connection = Connection { stream, body_bytes };
        let (mut on_first_reply, mut query) = (Some(on_first_reply), String::new());
        loop {
            let request = format!("GET {}{query} HTTP/1.1\r\nHost: {}\r\n\r\n", self.path, self.server);
            connection.stream.write_all(request.as_bytes()).await.unwrap();
            let head = connection.head().await;
            let header = |name| head.iter().find_map(|line| line.strip_prefix(name));
            assert_eq!(head[0], "HTTP/1.1 200 OK", "GET {}", self.path);
            if let Some(announce) = on_first_reply.take() {
                announce();
            }
            if self.blocks {
                query = format!("&index={}", header("X-Consul-Index: ").unwrap());
            }
            match header("Content-Length: ") {
                Some(length) => connection.skip(length.parse().unwrap()).await,
                None => connection.skip_chunks().await,
            }
        }
    }
}

impl Connection<'_> {
    async fn head(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        loop {
            match self.line().await {
                line if line.is_empty() => return lines,
                line => lines.push(line),
            }
        }
    }

    async fn line(&mut self) -> String {
        let mut line = String::new();
        let length = timeout(DEADLINE, self.stream.read_line(&mut line)).await.expect("a reply stalled").unwrap();
        assert!(length > 0, "the server closed a connection");
        line.trim_end().to_owned()
    }

    async fn skip_chunks(&mut self) {
        loop {
            let length = usize::from_str_radix(&self.line().await, 16).unwrap();
            self.skip(length).await;
            self.line().await;
            if length == 0 {
                return;
            }
        }
    }

    async fn skip(&mut self, mut length: usize) {
        while length > 0 {
            let taken = self.stream.fill_buf().await.unwrap().len().min(length);
            assert!(taken > 0, "the server closed a connection");
            self.stream.consume(taken);
            self.body_bytes.set(self.body_bytes.get() + taken as u64);
            length -= taken;
        }
    }
}
