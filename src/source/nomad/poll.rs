//! One reading of one allocation's health.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::timeout;

use super::api::Api;
use super::attribution::Attribution;
use super::client::Client;
use super::declaration::Declaration;
use super::wire::{Allocation, CheckResult, ServiceRegistration};
use crate::catalog::{Check, Text};
use crate::source::{Fault, FaultKind};

pub const TIMEOUT: Duration = Duration::from_secs(2);

/// What is known of an allocation as its poll begins.
pub struct Poll {
    pub allocation: Allocation,
    pub registrations: Vec<ServiceRegistration>,
    /// From an earlier poll of the same version of the job.
    pub declaration: Option<Arc<Declaration>>,
    /// Whether its client has ever given results, and so can run checks.
    pub has_given_results: bool,
}

#[derive(PartialEq)]
pub struct Health {
    pub job_version: u64,
    pub declaration: Option<Arc<Declaration>>,
    /// By registration. One that appeared after the poll began is absent: results say nothing of it.
    pub checks: HashMap<Text, Vec<Check>>,
    /// The client gave no results, but the job declares no checks.
    pub is_unchecked: bool,
}

impl Poll {
    /// `results` is what the allocation's client has answered.
    pub async fn finish(mut self, api: &Api, results: Result<Vec<CheckResult>, Fault>) -> Result<Health, Fault> {
        if self.needs_declaration(&results) {
            match timeout(TIMEOUT, api.declaration(&self.allocation.id)).await {
                Ok(Ok(declaration)) => self.declaration = Some(Arc::new(declaration.on(self.client(api).await))),
                Ok(Err(fault)) => tracing::debug!(allocation = %self.allocation.id, "cannot read its job: {fault}"),
                Err(_) => tracing::debug!(allocation = %self.allocation.id, "its job did not come in time"),
            }
        }
        self.judge(results)
    }

    async fn client(&self, api: &Api) -> Option<Client> {
        timeout(TIMEOUT, api.client(&self.registrations.first()?.node)).await.ok()?.ok()
    }

    fn needs_declaration(&self, results: &Result<Vec<CheckResult>, Fault>) -> bool {
        match (results, &self.declaration) {
            (Ok(results), Some(declaration)) => {
                declaration.client_meta.is_none() || !declaration.accounts_for(&self.registrations, results)
            }
            (Ok(_), None) => true,
            (Err(_), _) => !self.has_given_results,
        }
    }

    pub fn judge(self, results: Result<Vec<CheckResult>, Fault>) -> Result<Health, Fault> {
        let Self { allocation, registrations, declaration, has_given_results } = self;
        let declares_no_checks = declaration.as_ref().is_some_and(|declaration| !declaration.has_checks());
        let (results, is_unchecked) = match results {
            // Only the job tells an allocation without checks from one that is stopping.
            Ok(results) if results.is_empty() && declaration.is_none() => {
                return Err(Fault::new("it has none, and its job cannot be read to see whether it should"));
            }
            Ok(results) => (results, false),
            Err(_) if declares_no_checks && !has_given_results => (Vec::new(), true),
            Err(fault) => return Err(fault),
        };
        let attribution = Attribution {
            group: &allocation.task_group,
            registrations: &registrations,
            declaration: declaration.as_deref(),
        };
        Ok(Health {
            checks: attribution.checks(&results),
            job_version: allocation.job_version,
            declaration,
            is_unchecked,
        })
    }
}

pub fn silence() -> Fault {
    Fault::of(FaultKind::Silent, format!("its client did not answer within {} s", TIMEOUT.as_secs()))
}
