//! Headers and EDNS, by the checklist in section 8 of RFC 8906.

use super::{catalog, webs};
use crate::support::*;

const QUESTION: &[u8] = b"\x06consul\x00\x00\x06\x00\x01";
const ANSWER: u16 = 0x8400;

fn packet(flags: u16, questions: u8, additionals: &[Vec<u8>], body: &[u8]) -> Vec<u8> {
    let [high, low] = flags.to_be_bytes();
    [&[0xab, 0xcd, high, low, 0, questions, 0, 0, 0, 0, 0, additionals.len() as u8], body, &additionals.concat()]
        .concat()
}

fn opt(version: u8, flags: u16, options: &[u8]) -> Vec<u8> {
    [&[0, 0, 41, 4, 208, 0, version][..], &flags.to_be_bytes(), &[0, options.len() as u8], options].concat()
}

fn flags(reply: &[u8]) -> u16 {
    assert_eq!(reply[..2], [0xab, 0xcd]);
    u16::from_be_bytes([reply[2], reply[3]])
}

#[test]
fn header_bits_opcodes_and_classes() {
    let keyway = Keyway::serving(catalog(webs(1)));
    let (chaos, transfer) = (b"\x06consul\x00\x00\x10\x00\x03", b"\x06consul\x00\x00\xfc\x00\x01");
    for dns in [keyway.dns(), keyway.dns().tcp()] {
        for (what, query, expected) in [
            ("plain", packet(0, 1, &[], QUESTION), ANSWER),
            ("RD and CD are echoed", packet(0x0110, 1, &[], QUESTION), ANSWER | 0x0110),
            ("AD and Z are not", packet(0x0060, 1, &[], QUESTION), ANSWER),
            ("unknown opcode", packet(15 << 11, 0, &[], b""), 0x8000 | 15 << 11 | 4),
            ("NOTIFY", packet(4 << 11, 1, &[], QUESTION), 0x8000 | 4 << 11 | 4),
            ("AXFR", packet(0, 1, &[], transfer), 0x8004),
            ("class CH", packet(0, 1, &[], chaos), 0x8005),
            ("no question", packet(0, 0, &[], b""), 0x8001),
            ("two questions", packet(0, 2, &[], &QUESTION.repeat(2)), 0x8001),
            ("a cut question", packet(0, 1, &[], &QUESTION[..9]), 0x8001),
            ("a pointer loop", packet(0, 1, &[], b"\xc0\x0c\x00\x01\x00\x01"), 0x8001),
            ("two OPT records", packet(0, 1, &[opt(0, 0, b""), opt(0, 0, b"")], QUESTION), 0x8001),
        ] {
            let reply = dns.raw(&query).unwrap();
            assert_eq!(flags(&reply), expected, "{what}");
            assert!(reply[5] == 0 || reply[12..24] == query[12..24], "{what}: the question is not echoed");
        }
    }
}

#[test]
fn edns_versions_flags_and_options() {
    let keyway = Keyway::serving(catalog(webs(1)));
    let unknown = b"\x00\x64\x00\x00";
    let own = |code: u8, flags: u8, options: &[u8]| {
        [&[0, 0, 41, 32, 0, code, 0, flags, 0, 0, options.len() as u8], options].concat()
    };
    for (what, sent, expected_flags, expected) in [
        ("plain", opt(0, 0, b""), ANSWER, own(0, 0, b"")),
        ("DO is echoed", opt(0, 0x8000, b""), ANSWER, own(0, 0x80, b"")),
        ("unknown flags and options are not", opt(0, 0x0040, unknown), ANSWER, own(0, 0, b"")),
        ("a cookie", opt(0, 0, b"\x00\x0a\x00\x0812345678"), ANSWER, own(0, 0, b"")),
        (
            "a subnet",
            opt(0, 0, b"\x00\x08\x00\x05\x00\x01\x08\x08\x0a"),
            ANSWER,
            own(0, 0, b"\x00\x08\x00\x05\x00\x01\x08\x00\x0a"),
        ),
        ("BADVERS", opt(1, 0, b""), 0x8000, own(1, 0, b"")),
        ("BADVERS with unknowns", opt(1, 0x8040, unknown), 0x8000, own(1, 0x80, b"")),
        ("an option that overruns", opt(0, 0, b"\x00\x64\x00\x09"), 0x8001, own(0, 0, b"")),
    ] {
        let reply = keyway.dns().raw(&packet(0, 1, &[sent], QUESTION)).unwrap();
        assert_eq!(flags(&reply), expected_flags, "{what}");
        assert_eq!(reply[reply.len() - expected.len()..], expected, "{what}");
        assert_eq!(reply[7], u8::from(expected_flags == ANSWER), "{what}: answers");
    }
}

#[test]
fn replies_and_runts_get_no_reply() {
    let keyway = Keyway::serving(catalog(webs(1)));
    let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.connect(keyway.addr("dns")).unwrap();
    socket.set_read_timeout(Some(wait::DEADLINE)).unwrap();
    for sent in [packet(0x8110, 1, &[], QUESTION), vec![0; 11], packet(0, 1, &[], QUESTION)] {
        socket.send(&sent).unwrap();
    }
    let mut first = [0; 512];
    socket.recv(&mut first).unwrap();
    assert_eq!(flags(&first), ANSWER);
}
