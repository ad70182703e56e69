//! The listeners that the settings ask for. A reload opens the new ones and closes the dropped
//! ones; the others are never touched.

use std::io;
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;
use std::sync::Arc;

use anyhow::Context;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::bind::{Inherited, Port, set_mode};
use crate::config::Settings;
use crate::dns::{self, Face, ServerCertificate};
use crate::fatal;
use crate::http::{self, Listen};

const MAX_AUTOMATIC_THREADS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Dns(Face),
    DnsOverTls,
    DnsOverHttps,
    Http,
    #[cfg(feature = "xds")]
    Xds,
}

#[derive(Clone)]
pub struct Place {
    pub role: Role,
    /// As the settings give it; `None` for an inherited socket that they do not mention.
    asked: Option<Listen>,
    /// With the real port, if port 0 was asked for.
    pub actual: Listen,
    /// As the socket has it, since systemd decides for an inherited one.
    is_v6_only: bool,
}

enum Sockets {
    Dns(Face, TcpListener, Vec<UdpSocket>),
    DnsOverTls(TcpListener),
    DnsOverHttps(TcpListener),
    Http(TcpListener),
    HttpUnix(UnixListener),
    #[cfg(feature = "xds")]
    Xds(TcpListener),
}

/// Every place to listen on, with sockets for those that are not open yet.
pub struct Bound(Vec<(Place, Option<Sockets>)>);

pub struct Servers {
    pub dns: Arc<dns::Server>,
    pub http: Arc<http::Server>,
    #[cfg(feature = "xds")]
    pub xds: Arc<crate::xds::Server>,
}

pub struct Listeners {
    pub servers: Servers,
    pub certificate: Arc<ServerCertificate>,
    open: Vec<(Place, CancellationToken)>,
    tasks: TaskTracker,
    stop: CancellationToken,
}

/// Inherited sockets stand in for the settings' addresses; any others among them serve DNS.
pub fn bind_first(settings: &Settings, mut inherited: Inherited) -> anyhow::Result<Bound> {
    let mut bound = bind_missing(settings, &[], &mut inherited)?;
    while let Some(&address) = inherited.addresses().first() {
        let (place, sockets) = bind(Role::Dns(Face::Internal), &Listen::Tcp(address), settings, &mut inherited)?;
        bound.0.push((Place { asked: None, ..place }, Some(sockets)));
    }
    Ok(bound)
}

pub fn wanted(settings: &Settings) -> Vec<(Role, Listen)> {
    let external = settings.external.iter().map(|external| (Role::Dns(Face::External), &external.listen));
    let encrypted = settings
        .dns
        .tls
        .iter()
        .flat_map(|tls| [(Role::DnsOverTls, &tls.listen), (Role::DnsOverHttps, &tls.https_listen)]);
    let dns = [(Role::Dns(Face::Internal), &settings.dns.listen)].into_iter().chain(encrypted).chain(external);
    let dns = dns.flat_map(|(role, addresses)| addresses.iter().map(move |address| (role, Listen::Tcp(*address))));
    let all = dns.chain(settings.http.listen.iter().map(|listen| (Role::Http, listen.clone())));
    #[cfg(feature = "xds")]
    let all = all.chain(settings.xds.listen.iter().map(|address| (Role::Xds, Listen::Tcp(*address))));
    all.collect()
}

fn bind_missing(settings: &Settings, open: &[Place], inherited: &mut Inherited) -> anyhow::Result<Bound> {
    let mut bound: Vec<_> =
        open.iter().filter(|place| place.asked.is_none()).map(|place| (place.clone(), None)).collect();
    for (role, listen) in wanted(settings) {
        let is_it = |place: &Place| place.role == role && place.asked.as_ref().unwrap_or(&place.actual) == &listen;
        if bound.iter().any(|(place, _)| is_it(place)) {
            continue;
        }
        bound.push(match open.iter().find(|place| is_it(place)) {
            Some(place) => (place.clone(), None),
            None => bind(role, &listen, settings, inherited).map(|(place, sockets)| (place, Some(sockets)))?,
        });
    }
    for (place, _) in &bound {
        if let Listen::Unix(path) = &place.actual {
            set_mode(path, settings.http.socket_mode).with_context(|| {
                format!("cannot apply http.socket_mode to {}; for systemd's socket, set SocketMode=", path.display())
            })?;
        }
    }
    Ok(Bound(bound))
}

fn bind(
    role: Role,
    listen: &Listen,
    settings: &Settings,
    inherited: &mut Inherited,
) -> anyhow::Result<(Place, Sockets)> {
    let place = |actual| Place { role, asked: Some(listen.clone()), actual, is_v6_only: false };
    let address = match listen {
        Listen::Tcp(address) => *address,
        Listen::Unix(path) => {
            return Ok((place(listen.clone()), Sockets::HttpUnix(inherited.unix(path, settings.http.socket_mode)?)));
        }
    };
    let port = port_for(address, settings);
    let (listener, udp) = match role {
        Role::Dns(_) => inherited.dns(port, udp_threads(settings))?,
        _ => (inherited.tcp(port)?, Vec::new()),
    };
    let is_v6_only = address.is_ipv6() && socket2::SockRef::from(&listener).only_v6()?;
    let place = Place { is_v6_only, ..place(Listen::Tcp(listener.local_addr()?)) };
    Ok(match role {
        Role::Dns(face) => (place, Sockets::Dns(face, listener, udp)),
        Role::DnsOverTls => (place, Sockets::DnsOverTls(listener)),
        Role::DnsOverHttps => (place, Sockets::DnsOverHttps(listener)),
        Role::Http => (place, Sockets::Http(listener)),
        #[cfg(feature = "xds")]
        Role::Xds => (place, Sockets::Xds(listener)),
    })
}

pub fn port_for(address: SocketAddr, settings: &Settings) -> Port {
    let shares_port = |other: &Listen| matches!(other, Listen::Tcp(v4) if v4.is_ipv4() && v4.port() == address.port());
    Port { address, is_v6_only: address.port() != 0 && wanted(settings).iter().any(|(_, other)| shares_port(other)) }
}

fn udp_threads(settings: &Settings) -> usize {
    match settings.dns.threads {
        0 => std::thread::available_parallelism().map_or(1, usize::from).min(MAX_AUTOMATIC_THREADS),
        threads => threads.into(),
    }
}

impl Bound {
    /// Where plain DNS is served. No upstream may be one of these.
    pub fn dns_addresses(&self) -> Vec<SocketAddr> {
        let places = self.0.iter().map(|(place, _)| place).filter(|place| matches!(place.role, Role::Dns(_)));
        let ports = places.filter_map(|place| Some(Port { address: place.address()?, is_v6_only: place.is_v6_only }));
        ports.flat_map(Port::addresses).collect()
    }
}

impl Place {
    pub fn address(&self) -> Option<SocketAddr> {
        match self.actual {
            Listen::Tcp(address) => Some(address),
            Listen::Unix(_) => None,
        }
    }
}

impl Listeners {
    pub fn new(servers: Servers, tasks: TaskTracker, stop: CancellationToken) -> Self {
        Self { servers, certificate: Arc::default(), open: Vec::new(), tasks, stop }
    }

    pub fn places(&self) -> impl Iterator<Item = &Place> {
        self.open.iter().map(|(place, _)| place)
    }

    pub fn bind_new(&self, settings: &Settings) -> anyhow::Result<Bound> {
        bind_missing(settings, &self.places().cloned().collect::<Vec<_>>(), &mut Inherited::default())
    }

    /// Serves the new sockets, and closes the listeners that `bound` leaves out.
    pub fn open(&mut self, bound: Bound) -> io::Result<()> {
        let is_kept =
            |old: &Place| bound.0.iter().any(|(place, _)| place.role == old.role && place.actual == old.actual);
        self.open.extract_if(.., |(place, _)| !is_kept(place)).for_each(|(_, stop)| stop.cancel());
        for (place, sockets) in bound.0 {
            let Some(sockets) = sockets else { continue };
            let stop = self.stop.child_token();
            self.serve(sockets, &stop)?;
            self.open.push((place, stop));
        }
        Ok(())
    }

    fn serve(&self, sockets: Sockets, stop: &CancellationToken) -> io::Result<()> {
        let certificate = Arc::clone(&self.certificate);
        let listener = match sockets {
            Sockets::Dns(face, listener, udp) => {
                dns::serve_tcp(&self.servers.dns, listener.try_into()?, face, stop.clone());
                return udp
                    .into_iter()
                    .try_for_each(|socket| dns::serve_udp(&self.servers.dns, socket, face, stop.clone()));
            }
            Sockets::DnsOverTls(listener) => {
                return dns::serve_tls(&self.servers.dns, listener.try_into()?, certificate, stop.clone());
            }
            Sockets::DnsOverHttps(listener) => {
                return dns::serve_https(&self.servers.dns, listener.try_into()?, certificate, stop.clone());
            }
            #[cfg(feature = "xds")]
            Sockets::Xds(listener) => {
                let serving = Arc::clone(&self.servers.xds).serve(listener.try_into()?, stop.clone());
                self.tasks.spawn(fatal::must_last("an xDS listener", stop.clone(), serving));
                return Ok(());
            }
            Sockets::Http(listener) => http::Listener::Tcp(listener.try_into()?),
            Sockets::HttpUnix(listener) => http::Listener::Unix(listener.try_into()?),
        };
        let serving = Arc::clone(&self.servers.http).serve(listener, stop.clone());
        self.tasks.spawn(fatal::must_last("an HTTP listener", stop.clone(), serving));
        Ok(())
    }
}
