//! Who asks, and by which way.

use std::net::IpAddr;

#[derive(Clone, Copy, Debug)]
pub struct Client {
    pub ip: IpAddr,
    /// The address of ours that it asked.
    pub local: IpAddr,
    pub transport: Transport,
    pub face: Face,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Udp,
    Tcp,
    Encrypted,
}

/// Which zones a listener serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Face {
    Internal,
    /// The external domain alone, to anyone.
    External,
}

impl Transport {
    pub const ALL: [Self; 3] = [Self::Udp, Self::Tcp, Self::Encrypted];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Udp => "udp",
            Self::Tcp => "tcp",
            Self::Encrypted => "tls",
        }
    }
}
