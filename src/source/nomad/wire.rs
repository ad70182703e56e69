//! Nomad's JSON, reduced to the fields that are used.

use serde::Deserialize;

use crate::catalog::{Address, Check, Status, Text};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Namespace {
    pub namespace: Text,
    pub services: Option<Vec<Listed>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Listed {
    pub service_name: Text,
}

/// One instance of a service.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ServiceRegistration {
    #[serde(rename = "ID")]
    pub id: Text,
    pub service_name: Text,
    pub namespace: Text,
    pub datacenter: Text,
    #[serde(rename = "NodeID")]
    pub node: Text,
    #[serde(rename = "AllocID")]
    pub allocation: Text,
    pub tags: Option<Box<[Text]>>,
    pub address: Address,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Allocation {
    #[serde(rename = "ID")]
    pub id: Text,
    #[serde(default)]
    pub node_name: Text,
    #[serde(default)]
    pub task_group: Text,
    #[serde(default)]
    pub job_version: u64,
    pub client_status: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Node {
    #[serde(rename = "ID")]
    pub id: Text,
    #[serde(default)]
    pub version: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct CheckResult {
    #[serde(rename = "ID")]
    id: Text,
    #[serde(default)]
    check: Text,
    service: Text,
    task: Option<Text>,
    status: Text,
    #[serde(default)]
    output: String,
}

/// A check's result, and whose it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    service: Text,
    /// `None` for a service of the group.
    task: Option<Text>,
    pub check: Check,
}

#[derive(Deserialize)]
pub struct Agent {
    pub config: AgentConfig,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct AgentConfig {
    pub datacenter: Text,
}

/// An allocation in full.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Declaration {
    task_group: Text,
    job: Job,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Job {
    task_groups: Vec<Owner>,
}

/// A group, or one of its tasks.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Owner {
    name: Text,
    services: Option<Vec<Declared>>,
    tasks: Option<Vec<Owner>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Declared {
    #[serde(default)]
    provider: Text,
    checks: Option<Vec<serde::de::IgnoredAny>>,
}

impl Allocation {
    pub fn is_running(&self) -> bool {
        self.client_status == "running"
    }
}

impl Node {
    pub fn predates_checks(&self) -> bool {
        let mut numbers = self.version.trim_start_matches('v').split('.').map_while(|part| part.parse::<u32>().ok());
        numbers.next().zip(numbers.next()).is_some_and(|version| version < (1, 4))
    }
}

impl From<CheckResult> for Finding {
    fn from(result: CheckResult) -> Self {
        let (status, output) = match result.status.as_str() {
            "success" => (Status::Passing, ""),
            "pending" => (Status::Critical, "pending: Nomad has not run this check yet"),
            _ => (Status::Critical, result.output.as_str()),
        };
        let check = Check::new(&result.id, &result.check, status, output);
        Self { service: result.service, task: result.task.filter(|task| !task.is_empty()), check }
    }
}

impl Finding {
    /// A result names only its service and task. A registration's task shows only in its ID, which is
    /// `_nomad-task-<allocation>-<task, or group-NAME>-<service>-<port>`.
    pub fn concerns(&self, registration: &ServiceRegistration, allocation: &Allocation) -> bool {
        if self.service != registration.service_name {
            return false;
        }
        let Some(rest) = registration.id.strip_prefix(&format!("_nomad-task-{}-", registration.allocation)) else {
            return true;
        };
        rest.starts_with(&match &self.task {
            Some(task) => format!("{task}-{}-", self.service),
            None => format!("group-{}-{}-", allocation.task_group, self.service),
        })
    }
}

impl Declaration {
    pub fn has_checks(&self) -> bool {
        self.job.task_groups.iter().find(|group| group.name == self.task_group).is_none_or(Owner::has_checks)
    }
}

impl Owner {
    fn has_checks(&self) -> bool {
        let is_checked =
            |service: &Declared| service.provider == "nomad" && service.checks.iter().flatten().next().is_some();
        self.services.iter().flatten().any(is_checked) || self.tasks.iter().flatten().any(Self::has_checks)
    }
}
