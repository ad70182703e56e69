//! One line of a list or a log. Each is read by itself, so a file may mix formats and have any prefix on a log's lines.

use std::borrow::Cow;
use std::sync::LazyLock;

use hickory_proto::rr::RecordType;
use regex_lite::Regex;
use serde::Deserialize;

use crate::cli::compare::form::reverse_name;
use crate::key::{self, is_host_name};

/// Each with a word that its lines have, which spares most lines the slower match.
const LOGS: [(&str, &str); 9] = [
    // keyway, and Consul since 1.7.
    ("name=", r#"\bname="?(?<name>[^\s"]+)"? (?:r#)?type="?(?<type>[\w()]+)"#),
    // Consul, for reverse and forwarded names.
    ("{", r"\{(?<name>\S+\.) (?<type>\d+) 1\}"),
    ("question=", r#"question=";(?<name>\S+?\.)(?:\\t|\s)+IN(?:\\t|\s)+(?<type>\w+)"#),
    // Consul before 1.7.
    ("request for name", r"request for name (?<name>\S+) type (?<type>\w+)"),
    // dnsmasq.
    ("query[", r"query\[(?:type=)?(?<type>\w+)\] (?<name>\S+) from "),
    // BIND.
    ("query: ", r"query: (?<name>\S+) IN (?<type>\w+)"),
    // Unbound.
    (" IN", r"(?:info|query|reply): \S+ (?<name>\S*\.) (?<type>\w+) IN\b"),
    // CoreDNS.
    (" IN ", r#""(?<type>\w+) IN (?<name>\S*\.) (?:udp|tcp)"#),
    // dig's question section.
    (";", r"^;(?<name>[^\s;]+\.)\s+IN\s+(?<type>\w+)$"),
];

static PATTERNS: LazyLock<Vec<(&str, Regex)>> =
    LazyLock::new(|| LOGS.into_iter().filter_map(|(word, pattern)| Some((word, Regex::new(pattern).ok()?))).collect());
static COLOUR: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new("\x1b\\[[0-9;]*m").ok());

/// The lines with which dnsmasq follows up each query.
const FOLLOW_UPS: [&str; 4] = [" forwarded ", " reply ", " cached ", " config "];

#[derive(Debug, PartialEq)]
pub enum Line {
    Query(Subject, Option<RecordType>),
    /// It is empty, a comment, or more about a query that has its own line.
    Remark,
    Unreadable,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// In lower case, with the final dot.
    Name(String),
    Service(String),
}

/// keyway's log, and Consul's.
#[derive(Deserialize)]
struct JsonLine {
    name: Option<String>,
    #[serde(alias = "r#type")]
    r#type: Option<JsonType>,
    question: Option<JsonQuestion>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum JsonType {
    Number(u16),
    Word(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct JsonQuestion {
    name: String,
    qtype: u16,
}

pub fn read(line: &str) -> Line {
    let line = match &*COLOUR {
        Some(colour) if line.contains('\x1b') => colour.replace_all(line, ""),
        _ => Cow::from(line),
    };
    let line = line.trim();
    if line.is_empty() || line.starts_with('#') || line.starts_with("//") {
        return Line::Remark;
    }
    if let Some((name, kind)) = in_json(line).or_else(|| in_log(line)) {
        return full_name(&name).map_or(Line::Unreadable, |name| Line::Query(Subject::Name(name), Some(kind)));
    }
    if line.starts_with(';') || line.contains("dnsmasq") && FOLLOW_UPS.iter().any(|word| line.contains(word)) {
        return Line::Remark;
    }
    in_list(line).unwrap_or(Line::Unreadable)
}

fn in_json(line: &str) -> Option<(String, RecordType)> {
    match serde_json::from_str(&line[line.find("{\"")?..]).ok()? {
        JsonLine { question: Some(question), .. } => Some((question.name, askable(question.qtype.into())?)),
        JsonLine { name, r#type: Some(JsonType::Number(number)), .. } => Some((name?, askable(number.into())?)),
        JsonLine { name, r#type: Some(JsonType::Word(word)), .. } => Some((name?, record_type(&word)?)),
        JsonLine { .. } => None,
    }
}

fn in_log(line: &str) -> Option<(String, RecordType)> {
    PATTERNS.iter().filter(|(word, _)| line.contains(word)).find_map(|(_, pattern)| {
        let found = pattern.captures(line)?;
        // A quoted value has its backslashes doubled.
        let name = found.name("name")?.as_str().replace(r"\\", r"\");
        Some((name, record_type(found.name("type")?.as_str())?))
    })
}

/// A name, an address or a service, with an optional type on either side. It may be a row of CSV.
fn in_list(line: &str) -> Option<Line> {
    let uncommented = line.split_once('#').map_or(line, |(text, _)| text);
    let words = uncommented.split(|c: char| c.is_whitespace() || matches!(c, ',' | ';' | '"' | '\''));
    let named_type = |word: &str| record_type(word).filter(|_| word.parse::<u16>().is_err());
    let (subject, kind) = match Vec::from_iter(words.filter(|word| !word.is_empty()))[..] {
        [subject] => (subject, None),
        [kind, subject] if subject.contains('.') => (subject, Some(named_type(kind)?)),
        [subject, kind] | [subject, "IN" | "in", kind] => (subject, Some(named_type(kind)?)),
        _ => return None,
    };
    let subject = match subject.parse() {
        Ok(ip) => Subject::Name(reverse_name(ip)),
        Err(_) if !subject.contains('.') => {
            Subject::Service(is_host_name(subject).then(|| subject.to_ascii_lowercase())?)
        }
        // Anything may stand in a list by mistake, such as a URL. A log's names were really asked for.
        Err(_) if subject.contains(['/', ':', '@', '=', '\u{fffd}']) => return None,
        Err(_) => Subject::Name(full_name(subject)?),
    };
    Some(Line::Query(subject, kind))
}

/// From the spelling of zone files. `None` if it is no name, or has a label that Consul cannot be asked for.
fn full_name(text: &str) -> Option<String> {
    if text == "." {
        return Some(text.to_owned());
    }
    let labels = key::parse_labels(text)?.into_iter();
    let labels = labels.map(|label| String::from_utf8(label).ok().filter(|label| !label.contains('.')));
    Some(labels.collect::<Option<Vec<_>>>()?.join(".").to_ascii_lowercase() + ".")
}

/// `SRV`, `TYPE33`, `Unknown(33)` or `33`.
fn record_type(word: &str) -> Option<RecordType> {
    let word = word.to_ascii_uppercase();
    let digits = word.trim_start_matches("TYPE").trim_start_matches("UNKNOWN").trim_matches(['(', ')']);
    match digits.parse::<u16>() {
        Ok(number) => askable(number.into()),
        Err(_) if word.bytes().all(|byte| byte.is_ascii_alphanumeric()) => askable(word.parse().ok()?),
        Err(_) => None,
    }
}

fn askable(kind: RecordType) -> Option<RecordType> {
    (!matches!(kind, RecordType::AXFR | RecordType::IXFR | RecordType::OPT | RecordType::ZERO)).then_some(kind)
}

#[cfg(test)]
mod tests {
    use RecordType::{A, HTTPS, PTR, SRV};

    use super::*;

    fn name(name: &str, kind: impl Into<Option<RecordType>>) -> Line {
        Line::Query(Subject::Name(name.to_owned()), kind.into())
    }

    #[test]
    fn every_format_gives_the_same_query() {
        assert_eq!((PATTERNS.len(), COLOUR.is_some()), (LOGS.len(), true));
        for line in [
            "web.service.consul SRV",
            "  Web.Service.Consul.\tsrv  # the shop",
            "SRV web.service.consul",
            "web.service.consul. IN SRV",
            r#""web.service.consul","SRV""#,
            "web.service.consul;TYPE33;",
            ";web.service.consul.\t\tIN\tSRV",
            r#"2026-01-02T03:04:05Z  INFO query client=::1 transport="udp" name="web.service.consul." type=SRV code="NOERROR""#,
            "\x1b[32m INFO\x1b[0m query \x1b[3mname\x1b[0m\x1b[2m=\x1b[0m\"web.service.consul.\" \x1b[3mtype\x1b[0m\x1b[2m=\x1b[0mSRV",
            r#"Jan 02 host keyway[7]: {"level":"INFO","message":"query","name":"web.service.consul.","type":"SRV"}"#,
            "2026-01-02T03:04:05.678Z [DEBUG] agent.dns: request served from client: name=web.service.consul. type=SRV class=IN",
            r#"{"@level":"debug","@module":"agent.dns","class":1,"name":"web.service.consul.","type":33}"#,
            r#"{"@module":"agent.dns","question":{"Name":"web.service.consul.","Qtype":33,"Qclass":1}}"#,
            r#"[DEBUG] agent.dns: request served from client: question="{web.service.consul. 33 1}" network=udp"#,
            r#"[DEBUG] agent.dns: request served from client: question=";web.service.consul.\tIN\t SRV" network=udp"#,
            "2019/01/02 03:04:05 [DEBUG] dns: request for name web.service.consul. type SRV class IN (took 1ms) from client",
            "2018/01/02 03:04:05 [DEBUG] dns: request for {web.service.consul. 33 1} (1ms) from client 127.0.0.1:1 (udp)",
            "Jan  2 03:04:05 dnsmasq[12]: query[SRV] web.service.consul from 127.0.0.1",
            "Jan  2 03:04:05 dnsmasq[12]: 7 127.0.0.1/4000 query[type=33] web.service.consul from 127.0.0.1",
            "[1767323045] unbound[12:0] info: 127.0.0.1 web.service.consul. SRV IN",
            "[1767323045] unbound[12:0] reply: 127.0.0.1 web.service.consul. SRV IN NOERROR 0.000000 0 90",
            "02-Jan-2026 03:04:05.678 client @0x7f 127.0.0.1#4000 (web.service.consul): query: web.service.consul IN SRV +E(0)K (127.0.0.1)",
            r#"[INFO] 127.0.0.1:4000 - 17 "SRV IN web.service.consul. udp 59 false 1232" NOERROR qr,aa,rd 90 0.001s"#,
        ] {
            assert_eq!(read(line), name("web.service.consul.", SRV), "{line}");
        }
    }

    #[test]
    fn a_list_also_takes_services_and_addresses() {
        assert_eq!(read("web.service.consul"), name("web.service.consul.", None));
        assert_eq!(read("Web"), Line::Query(Subject::Service("web".to_owned()), None));
        assert_eq!(read("a A"), Line::Query(Subject::Service("a".to_owned()), Some(A)));
        assert_eq!(read("10.0.0.1 ptr"), name("1.0.0.10.in-addr.arpa.", PTR));
        assert_eq!(read(r"my\032app.service.consul TYPE65"), name("my app.service.consul.", HTTPS));
    }

    #[test]
    fn other_lines_are_remarks_or_unreadable() {
        for line in ["", " \t", "# web.service.consul", "; note", "dnsmasq[12]: reply web.service.consul is 10.0.0.1"] {
            assert_eq!(read(line), Line::Remark, "{line}");
        }
        let long = format!("{}.consul", "x".repeat(64));
        for line in [
            "name,type",
            "web.service.consul SVR",
            "web.service.consul 8080",
            "web.service.consul AXFR",
            "web..consul",
            "http://web.service.consul/",
            "two.consul names.consul",
            r"a\.b.service.consul",
            r#"{"name":"cut.consul."#,
            "2026-01-02T03:04:05.678Z [INFO] agent: Synced node info",
            &long,
        ] {
            assert_eq!(read(line), Line::Unreadable, "{line}");
        }
    }

    proptest::proptest! {
        #[test]
        fn no_line_causes_a_panic(line in r#"(name=|type=|query\[|\{"|\\|\.| IN |;|é|[ -~]){0,30}"#) {
            read(&line);
        }
    }
}
