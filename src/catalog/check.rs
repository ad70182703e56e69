//! A health check, and how it stands.

use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Text;
use super::interned::Pool;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Check {
    pub id: Text,
    report: Arc<Report>,
}

/// All of a check but its ID. The instances of a service mostly have equal ones, which are stored once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Report {
    pub name: Text,
    pub status: Status,
    pub output: Box<str>,
    pub r#type: CheckType,
}

/// How a check is run, as Consul spells it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckType {
    Alias,
    Docker,
    Grpc,
    H2ping,
    Http,
    Maintenance,
    OsService,
    Script,
    Tcp,
    Ttl,
    Udp,
    /// The registry names no type, or one that keyway does not know.
    #[default]
    #[serde(rename = "", other)]
    Unknown,
}

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Passing,
    Warning,
    Critical,
}

impl Check {
    const MAX_OUTPUT: usize = 1024;

    /// Keeps the output only while the check is not passing, so that a healthy check's
    /// ever-changing output is no change at all.
    pub fn new(id: &str, name: &str, status: Status, output: &str) -> Self {
        let kept = match status {
            Status::Passing => 0,
            _ => output.floor_char_boundary(Self::MAX_OUTPUT),
        };
        let report = Report { name: name.into(), status, output: output[..kept].into(), r#type: CheckType::Unknown };
        Self::with_report(id.into(), report)
    }

    pub fn of_type(self, r#type: CheckType) -> Self {
        Self::with_report(self.id, Report { r#type, ..Report::clone(&self.report) })
    }

    /// The output stays, even if the status is passing.
    pub(super) fn with_status(&self, status: Status) -> Self {
        Self::with_report(self.id.clone(), Report { status, ..Report::clone(&self.report) })
    }

    fn with_report(id: Text, report: Report) -> Self {
        static REPORTS: Pool<Report> = Pool::new();
        Self { id, report: REPORTS.share(report) }
    }

    /// Whether it reports on the node's Consul agent rather than on what runs there.
    pub fn is_agent(&self) -> bool {
        self.id == "serfHealth"
    }

    pub fn is_maintenance(&self) -> bool {
        self.id == "_node_maintenance" || self.id.starts_with("_service_maintenance:")
    }
}

impl Deref for Check {
    type Target = Report;

    fn deref(&self) -> &Report {
        &self.report
    }
}

impl CheckType {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Alias => "alias",
            Self::Docker => "docker",
            Self::Grpc => "grpc",
            Self::H2ping => "h2ping",
            Self::Http => "http",
            Self::Maintenance => "maintenance",
            Self::OsService => "os_service",
            Self::Script => "script",
            Self::Tcp => "tcp",
            Self::Ttl => "ttl",
            Self::Udp => "udp",
            Self::Unknown => "",
        }
    }
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Passing => "passing",
            Self::Warning => "warning",
            Self::Critical => "critical",
        }
    }
}
