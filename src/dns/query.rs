//! Reads a query in place. Checks follow NSD's order, and RFC 8906 says what each must answer.

use std::net::IpAddr;

use ipnet::IpNet;

use super::wire::{CLASS_ANY, CLASS_IN, Code, HEADER_LEN, OPTION_CLIENT_SUBNET, Type, UNCOUNTED_OPTION, flag};

#[derive(Clone, Copy, Debug, Default)]
pub struct Query<'a> {
    pub id: [u8; 2],
    pub flags: u16,
    /// Name, type and class as they were sent. Empty if there was not exactly one question.
    pub question: &'a [u8],
    pub name: &'a [u8],
    pub record_type: Type,
    pub edns: Option<Edns<'a>>,
    /// Set if the query must get this code, whatever it asks.
    pub rejection: Option<Code>,
}

#[derive(Clone, Copy, Debug)]
pub struct Edns<'a> {
    pub size: u16,
    pub dnssec_ok: bool,
    version: u8,
    is_uncounted: bool,
    /// The data of a client-subnet option.
    pub subnet: Option<&'a [u8]>,
}

impl<'a> Query<'a> {
    /// `None` for what must get no reply at all: a runt, or itself a reply.
    pub fn parse(packet: &'a [u8]) -> Option<Self> {
        let (header, body) = packet.split_first_chunk::<HEADER_LEN>()?;
        let word = |at: usize| u16::from_be_bytes([header[at], header[at + 1]]);
        let mut query = Self { id: [header[0], header[1]], flags: word(2), ..Self::default() };
        if query.flags & flag::RESPONSE != 0 {
            return None;
        }
        let others = u32::from(word(6)) + u32::from(word(8));
        let is_well_formed = query.read_body(&mut Reader(body), word(4), others, word(10)).is_some();
        let class = query.question.last_chunk().map(|class| u16::from_be_bytes(*class));
        query.rejection = if query.flags & flag::OPCODE != 0 {
            Some(Code::NOT_IMP)
        } else if query.edns.is_some_and(|edns| edns.version != 0) {
            Some(Code::BAD_VERS)
        } else if !is_well_formed || class.is_none() || query.record_type == Type::OPT {
            Some(Code::FORM_ERR)
        } else if !matches!(class, Some(CLASS_IN | CLASS_ANY)) {
            Some(Code::REFUSED)
        } else {
            matches!(query.record_type, Type::AXFR | Type::IXFR).then_some(Code::NOT_IMP)
        };
        Some(query)
    }

    pub fn has_flag(&self, flag: u16) -> bool {
        self.flags & flag != 0
    }

    /// Whether it counts as use of a service, or as a miss.
    pub fn is_counted(&self) -> bool {
        self.edns.is_none_or(|edns| !edns.is_uncounted)
    }

    fn read_body(&mut self, reader: &mut Reader<'a>, questions: u16, others: u32, additionals: u16) -> Option<()> {
        for _ in 0..questions {
            let start = reader.0;
            let (name, is_compressed) = reader.name()?;
            let record_type = Type(reader.word()?);
            reader.word()?;
            if questions == 1 && !is_compressed {
                (self.question, self.name, self.record_type) = (start.get(..name.len() + 4)?, name, record_type);
            }
        }
        for position in 0..others + u32::from(additionals) {
            let (name, _) = reader.name()?;
            let fixed: &[u8; 8] = reader.take(8)?.try_into().ok()?;
            let word = |at: usize| u16::from_be_bytes([fixed[at], fixed[at + 1]]);
            let length = reader.word()?;
            let data = reader.take(length.into())?;
            if Type(word(0)) == Type::OPT {
                if name != [0] || position < others || self.edns.is_some() {
                    return None;
                }
                let dnssec_ok = word(6) & flag::DNSSEC_OK != 0;
                self.edns
                    .insert(Edns { size: word(2), dnssec_ok, version: fixed[5], is_uncounted: false, subnet: None })
                    .read_options(data)?;
            }
        }
        Some(())
    }
}

impl<'a> Edns<'a> {
    /// `None` also for a prefix of 0 bits, by which a client keeps its address to itself.
    #[inline]
    pub fn client_subnet(self) -> Option<IpNet> {
        let [_, family, bits @ 1..=128, _, prefix @ ..] = self.subnet? else { return None };
        let mut octets = [0; 16];
        octets.get_mut(..prefix.len())?.copy_from_slice(prefix);
        let address = if *family == 1 { IpAddr::from(*octets.first_chunk::<4>()?) } else { IpAddr::from(octets) };
        IpNet::new(address, *bits).ok()
    }

    fn read_options(&mut self, data: &'a [u8]) -> Option<()> {
        let mut reader = Reader(data);
        while !reader.0.is_empty() && self.version == 0 {
            let (code, length) = (reader.word()?, reader.word()?);
            let data = reader.take(length.into())?;
            if code == OPTION_CLIENT_SUBNET && is_subnet(data) {
                self.subnet = Some(data);
            }
            self.is_uncounted |= code == UNCOUNTED_OPTION && data.is_empty();
        }
        Some(())
    }
}

fn is_subnet(data: &[u8]) -> bool {
    match data {
        [0, 1, bits @ 0..=32, _, address @ ..] | [0, 2, bits @ 0..=128, _, address @ ..] => {
            address.len() == usize::from(bits.div_ceil(8))
        }
        _ => false,
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn word(&mut self) -> Option<u16> {
        Some(u16::from_be_bytes(self.take(2)?.try_into().ok()?))
    }

    /// The name's bytes, and whether they end in a pointer, which is never followed.
    fn name(&mut self) -> Option<(&'a [u8], bool)> {
        let mut at = 0;
        while at < 255 {
            match *self.0.get(at)? {
                0 => return Some((self.take(at + 1)?, false)),
                length @ 1..=63 => at += 1 + usize::from(length),
                0xc0.. => return Some((self.take(at + 2)?, true)),
                _ => return None,
            }
        }
        None
    }
}
