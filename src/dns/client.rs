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
    Tls,
    Https,
}

/// Which zones a listener serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Face {
    Internal,
    /// The external domain alone, to anyone.
    External,
}

impl Transport {
    /// As metrics and the log give them.
    pub const NAMES: [&str; 3] = ["udp", "tcp", "tls"];

    /// Its position in [`Transport::NAMES`].
    pub fn position(self) -> usize {
        match self {
            Self::Udp => 0,
            Self::Tcp => 1,
            Self::Tls | Self::Https => 2,
        }
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self.position()]
    }
}
