//! Nomad's JSON, reduced to the fields that are used.

use serde::Deserialize;

use crate::catalog::{Check, ServiceId, Status, Text};

/// A namespace and a service, spelled as Nomad has them.
pub type Name = (Text, Text);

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
    #[serde(default)]
    pub address: Text,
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
    #[serde(default)]
    pub desired_status: Text,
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
    /// The check's name.
    #[serde(default)]
    pub check: Text,
    /// The service's name, in which a task's own variables are not filled in.
    pub service: Text,
    task: Option<Text>,
    status: Text,
    #[serde(default)]
    output: String,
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

impl ServiceRegistration {
    pub fn name(&self) -> Name {
        (self.namespace.clone(), self.service_name.clone())
    }

    pub fn service_id(&self) -> ServiceId {
        let datacenter = Some(self.datacenter.as_str()).filter(|name| !name.is_empty());
        ServiceId::new(datacenter, &self.namespace, &self.service_name)
    }

    /// `<owner>-<service>-<port label>`, where the owner is a task's name or `group-<group>`.
    pub fn id_suffix(&self) -> Option<&str> {
        self.id.strip_prefix("_nomad-task-")?.strip_prefix(self.allocation.as_str())?.strip_prefix('-')
    }
}

impl Allocation {
    /// One that is told to stop stays `running` through its `shutdown_delay`, whose purpose is to
    /// let traffic move away.
    pub fn is_in_service(&self) -> bool {
        self.client_status == "running" && !self.is_told_to_stop()
    }

    pub fn is_told_to_stop(&self) -> bool {
        matches!(self.desired_status.as_str(), "stop" | "evict")
    }
}

impl Node {
    pub fn predates_checks(&self) -> bool {
        let mut numbers = self.version.trim_start_matches('v').split('.').map_while(|part| part.parse::<u32>().ok());
        numbers.next().zip(numbers.next()).is_some_and(|version| version < (1, 4))
    }
}

impl CheckResult {
    pub fn task(&self) -> Option<&str> {
        self.task.as_deref().filter(|task| !task.is_empty())
    }

    pub fn is_passing(&self) -> bool {
        self.status == "success"
    }

    pub fn to_check(&self) -> Check {
        let status = if self.is_passing() { Status::Passing } else { Status::Critical };
        let output = if self.status == "pending" { "pending: Nomad has not run this check yet" } else { &self.output };
        Check::new(&self.id, &self.check, status, output)
    }
}
