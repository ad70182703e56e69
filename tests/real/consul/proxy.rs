//! An HTTP proxy in front of a real Consul, which a test makes behave as newer versions are documented to.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use crate::support::*;

pub struct Proxy {
    address: SocketAddr,
    shared: Option<Arc<Shared>>,
}

/// `None` closes the connection without a reply.
type Rule = dyn Fn(Call<'_>) -> Option<Relayed> + Send + Sync;

struct Shared {
    consul: Http,
    rule: Box<Rule>,
    targets: Mutex<Vec<String>>,
}

/// One request of keyway's.
#[derive(Clone)]
pub struct Call<'a> {
    pub path: String,
    query: BTreeMap<String, String>,
    consul: &'a Http,
}

pub struct Relayed {
    pub status: u16,
    pub body: String,
    headers: BTreeMap<String, String>,
}

impl Proxy {
    pub fn start(consul: &Consul, rule: impl Fn(Call<'_>) -> Option<Relayed> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let consul = Http::with(&consul.url(), |client| client.timeout(Duration::from_mins(2)));
        let shared = Arc::new(Shared { consul, rule: Box::new(rule), targets: Mutex::default() });
        let weak = Arc::downgrade(&shared);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(shared) = weak.upgrade() else { return };
                thread::spawn(move || serve(&client, &shared));
            }
        });
        Self { address, shared: Some(shared) }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// How many requests so far hold all these texts in their path and query.
    pub fn count(&self, texts: &[&str]) -> usize {
        let targets = self.shared.as_ref().unwrap().targets.lock().unwrap();
        targets.iter().filter(|target| texts.iter().all(|text| target.contains(text))).count()
    }

    /// Each sync begins with this request.
    pub fn syncs(&self) -> usize {
        self.count(&["/v1/status/leader?stale"])
    }
}

fn serve(mut client: &TcpStream, shared: &Shared) -> Option<()> {
    let mut lines = BufReader::new(client).lines().map_while(Result::ok);
    loop {
        let head: Vec<String> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
        let target = head.first()?.split(' ').nth(1)?;
        shared.targets.lock().unwrap().push(target.to_owned());
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let query = query.split('&').filter_map(|pair| pair.split_once('='));
        let query = query.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        let Relayed { status, body, headers } =
            (shared.rule)(Call { path: path.to_owned(), query, consul: &shared.consul })?;
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let reply = format!("HTTP/1.1 {status} -\r\ncontent-length: {}\r\n{headers}\r\n{body}", body.len());
        client.write_all(reply.as_bytes()).ok()?;
    }
}

impl Call<'_> {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.query.remove(name)
    }

    /// Only a blocking query has one.
    pub fn wait(&self) -> Option<Duration> {
        humantime::parse_duration(self.get("wait")?).ok()
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.query.insert(name.to_owned(), value.to_owned());
        self
    }

    pub fn forward(&self) -> Option<Relayed> {
        let query: Vec<String> = self.query.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let reply = self.consul.try_get(&format!("{}?{}", self.path, query.join("&"))).ok()?;
        let own = reply.headers.iter().filter(|(name, _)| name.as_str().starts_with("x-consul"));
        let headers = own.map(|(name, value)| (name.to_string(), value.to_str().unwrap().to_owned())).collect();
        Some(Relayed { status: reply.status, body: reply.body, headers })
    }
}

impl Relayed {
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self { status, body: body.to_string(), headers: BTreeMap::new() }
    }

    pub fn index(&self) -> u64 {
        self.headers["x-consul-index"].parse().unwrap()
    }

    /// `name` is in lower case.
    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.insert(name.to_owned(), value.to_string());
        self
    }

    pub fn edit(mut self, change: impl FnOnce(&mut Value)) -> Self {
        let mut json = serde_json::from_str(&self.body).unwrap();
        change(&mut json);
        self.body = json.to_string();
        self
    }

    /// For a body that is a list.
    pub fn edit_each(self, change: impl FnMut(&mut Value)) -> Self {
        self.edit(|list| list.as_array_mut().unwrap().iter_mut().for_each(change))
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        // Wakes the listener, which ends once no query is waiting.
        self.shared = None;
        TcpStream::connect(self.address).ok();
    }
}
