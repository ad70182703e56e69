//! The numbers of the wire format that the fast path reads and writes.

use std::time::Duration;

pub const HEADER_LEN: usize = 12;
pub const MIN_UDP_SIZE: u16 = 512;
pub const CLASS_IN: u16 = 1;
pub const CLASS_ANY: u16 = 255;
pub const OPTION_CLIENT_SUBNET: u16 = 8;
pub const OPTION_EXTENDED_ERROR: u16 = 15;
/// From the range for local use. A query with it counts neither as use of a service nor as a miss.
pub const UNCOUNTED_OPTION: u16 = 65001;

/// A compression pointer has 14 bits.
pub const POINTER_REACH: usize = 1 << 14;

pub mod flag {
    pub const RESPONSE: u16 = 0x8000;
    pub const OPCODE: u16 = 0x7800;
    pub const AUTHORITATIVE: u16 = 0x0400;
    pub const TRUNCATED: u16 = 0x0200;
    pub const RECURSION_DESIRED: u16 = 0x0100;
    pub const RECURSION_AVAILABLE: u16 = 0x0080;
    pub const AUTHENTIC_DATA: u16 = 0x0020;
    pub const CHECKING_DISABLED: u16 = 0x0010;
    /// Among the OPT record's flags.
    pub const DNSSEC_OK: u16 = 0x8000;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Type(pub u16);

impl Type {
    pub const A: Self = Self(1);
    pub const NS: Self = Self(2);
    pub const CNAME: Self = Self(5);
    pub const SOA: Self = Self(6);
    pub const PTR: Self = Self(12);
    pub const TXT: Self = Self(16);
    pub const AAAA: Self = Self(28);
    pub const SRV: Self = Self(33);
    pub const OPT: Self = Self(41);
    pub const IXFR: Self = Self(251);
    pub const AXFR: Self = Self(252);
    pub const ANY: Self = Self(255);

    /// Whether a question of this type asks for records of the other.
    pub fn covers(self, other: Self) -> bool {
        self == other || self == Self::ANY
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Code(pub u8);

impl Code {
    pub const NO_ERROR: Self = Self(0);
    pub const FORM_ERR: Self = Self(1);
    pub const SERV_FAIL: Self = Self(2);
    pub const NX_DOMAIN: Self = Self(3);
    pub const NOT_IMP: Self = Self(4);
    pub const REFUSED: Self = Self(5);
    pub const BAD_VERS: Self = Self(16);

    pub const NAMES: [&str; 7] = ["NOERROR", "FORMERR", "SERVFAIL", "NXDOMAIN", "NOTIMP", "REFUSED", "other"];

    /// Its position in [`Code::NAMES`].
    pub fn position(self) -> usize {
        usize::from(self.0).min(Self::NAMES.len() - 1)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self.position()]
    }
}

/// From RFC 8914.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExtendedError {
    Other,
    Stale,
    NotReady,
    Prohibited,
    NotAuthoritative,
    NotSupported,
    NoReachableAuthority,
    /// Whatever code an upstream gave.
    PassedOn(u16),
}

impl ExtendedError {
    pub fn code(self) -> u16 {
        match self {
            Self::Other => 0,
            Self::Stale => 3,
            Self::NotReady => 14,
            Self::Prohibited => 18,
            Self::NotAuthoritative => 20,
            Self::NotSupported => 21,
            Self::NoReachableAuthority => 22,
            Self::PassedOn(code) => code,
        }
    }
}

/// Whole seconds, within the 31 bits that a TTL has.
pub fn seconds(duration: Duration) -> u32 {
    duration.as_secs().min(i32::MAX as u64) as u32
}

/// `offset` must be below [`POINTER_REACH`].
pub fn pointer(offset: usize) -> [u8; 2] {
    (0xc000 | offset as u16).to_be_bytes()
}
