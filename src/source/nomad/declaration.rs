//! The services and checks that a job declares for one allocation. Check results alone say neither
//! whose they are nor which are missing.

use compact_str::format_compact;
use serde::Deserialize;

use super::client::Client;
use super::wire::{CheckResult, ServiceRegistration};
use crate::catalog::{CheckType, Meta, NamedPort, Text};

#[derive(Debug, PartialEq, Deserialize)]
#[serde(try_from = "FullAllocation")]
pub struct Declaration {
    pub services: Vec<DeclaredService>,
    /// `None` until the allocation's client has been read, and its variables filled into the services' meta.
    pub client_meta: Option<Meta>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct DeclaredService {
    name: Template,
    #[serde(default)]
    provider: Text,
    #[serde(default)]
    port_label: Text,
    #[serde(default)]
    pub meta: Meta,
    /// A task's own service has that task here, and a group's service may name one.
    #[serde(default)]
    task_name: Text,
    checks: Option<Vec<DeclaredCheck>>,
    /// As a registration's ID spells it: the task's name, or `group-<group>`.
    #[serde(skip)]
    owner: Text,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct DeclaredCheck {
    #[serde(default)]
    pub name: Template,
    #[serde(default)]
    pub r#type: CheckType,
}

/// Text in which only the allocation's client knows what each `${variable}` stands for.
#[derive(Debug, Default, PartialEq, Deserialize)]
pub struct Template(pub Text);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct FullAllocation {
    task_group: Text,
    job: Job,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Job {
    task_groups: Vec<GroupOrTask>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct GroupOrTask {
    name: Text,
    services: Option<Vec<DeclaredService>>,
    tasks: Option<Vec<GroupOrTask>>,
}

impl TryFrom<FullAllocation> for Declaration {
    type Error = &'static str;

    fn try_from(FullAllocation { task_group, job }: FullAllocation) -> Result<Self, Self::Error> {
        let group = job.task_groups.into_iter().find(|group| group.name == task_group);
        let group = group.ok_or("the allocation's job lacks its group")?;
        let mut services = Vec::new();
        for service in group.services.into_iter().flatten() {
            services.push(DeclaredService { owner: format_compact!("group-{task_group}"), ..service });
        }
        for task in group.tasks.into_iter().flatten() {
            for service in task.services.into_iter().flatten() {
                services.push(DeclaredService { owner: task.name.clone(), task_name: task.name.clone(), ..service });
            }
        }
        services.retain(|service| service.provider == "nomad");
        Ok(Self { services, client_meta: None })
    }
}

impl Declaration {
    /// `client` is `None` if it could not be read just now.
    pub fn on(mut self, client: Option<Client>) -> Self {
        self.client_meta = client.as_ref().map(Client::own_meta);
        let client = client.unwrap_or_default();
        self.services.iter_mut().for_each(|service| service.meta = client.fill_in(&service.meta));
        self
    }

    pub fn has_checks(&self) -> bool {
        self.services.iter().any(|service| !service.checks().is_empty())
    }

    /// False if the job may have changed since this was read.
    pub fn accounts_for(&self, registrations: &[ServiceRegistration], results: &[CheckResult]) -> bool {
        let has_every_result = self.services.iter().flat_map(DeclaredService::checks).all(|one| one.is_among(results));
        let is_expected = |result| self.services.iter().any(|service| service.check_of(result).is_some());
        has_every_result && results.iter().all(is_expected) && registrations.iter().all(|one| self.describes(one))
    }

    pub fn describes(&self, registration: &ServiceRegistration) -> bool {
        self.service_of(registration).is_some()
    }

    pub fn service_of(&self, registration: &ServiceRegistration) -> Option<&DeclaredService> {
        self.services.iter().find(|service| service.describes(registration))
    }
}

impl DeclaredService {
    /// `None` if the job gives the port as a number, or gives none.
    pub fn named_port(&self, port: u16) -> Option<NamedPort> {
        let is_name = !self.port_label.bytes().all(|byte| byte.is_ascii_digit()) && !self.port_label.contains("${");
        is_name.then(|| NamedPort { name: self.port_label.clone(), port })
    }

    pub fn checks(&self) -> &[DeclaredCheck] {
        self.checks.as_deref().unwrap_or_default()
    }

    pub fn describes(&self, registration: &ServiceRegistration) -> bool {
        let id = format!("{}-{}-{}", self.owner, self.name.0, self.port_label);
        self.name.fits(&registration.service_name) && registration.id_suffix().is_some_and(|own| fits(&id, own))
    }

    /// The check of this service that gave the result, if one did.
    pub fn check_of(&self, result: &CheckResult) -> Option<&DeclaredCheck> {
        let is_own = self.name.fits(&result.service) && self.task_name == result.task().unwrap_or_default();
        self.checks().iter().find(|check| is_own && check.name.fits(&result.check))
    }
}

impl DeclaredCheck {
    /// Any service's result counts, because Nomad runs identical checks of two services only once.
    pub fn is_among(&self, results: &[CheckResult]) -> bool {
        results.iter().any(|result| self.name.fits(&result.check))
    }
}

impl Template {
    fn fits(&self, text: &str) -> bool {
        fits(&self.0, text)
    }
}

/// Whether some values of the template's variables would make it `text`.
pub fn fits(template: &str, text: &str) -> bool {
    let mut pieces = template.split("${");
    let Some(mut rest) = text.strip_prefix(pieces.next().unwrap_or_default()) else { return false };
    // Each further piece is a variable's name, its closing brace, and fixed text.
    let mut fixed_texts: Vec<&str> = pieces.map(|piece| piece.split_once('}').map_or("", |(_, fixed)| fixed)).collect();
    let Some(ending) = fixed_texts.pop() else { return rest.is_empty() };
    for fixed in fixed_texts {
        match rest.split_once(fixed) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    rest.ends_with(ending)
}
