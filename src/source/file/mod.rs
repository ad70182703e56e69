//! The file source: service definitions in Consul's shape, with checks that keyway runs itself.

mod agent;
mod check;
mod definition;
mod document;
mod faults;
mod files;
mod mesh;
mod mirror;
mod plan;
mod published;
mod stored;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::files::Files;
use self::plan::Plan;
use super::{Built, Context, Host};
use crate::catalog::Text;
use crate::lag::Polled;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Files, or folders of them.
    pub paths: Vec<PathBuf>,
    /// Adds the built-in catalog.
    pub demo: bool,
    #[serde(skip)]
    pub surroundings: Surroundings,
}

/// What keyway's other settings mean for an agent's keys in the files.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Surroundings {
    /// The `datacenter` setting, lower-cased.
    pub datacenter: Option<Text>,
    /// Some source is not a file source.
    pub has_registry: bool,
}

impl Settings {
    pub fn describe(&self) -> String {
        let demo = self.demo.then(|| "the built-in demo catalog".to_owned());
        self.paths.iter().map(|path| path.display().to_string()).chain(demo).collect::<Vec<_>>().join(", ")
    }

    /// Loads the files without running any check. Returns what in them has no effect.
    pub fn check(&self, host: &Host) -> anyhow::Result<Vec<String>> {
        let mut files = Files::open(self, &[])?;
        let mut plan = Plan::default();
        plan.update(&files.folders(), host, &self.surroundings);
        Ok([files.take_warnings(), plan.warnings].concat())
    }

    pub fn build(&self, context: Context) -> anyhow::Result<Built> {
        let task = mirror::run(Files::open(self, &context.held)?, self.surroundings.clone(), context);
        Ok(Built { lag: Some(Arc::new(Polled(mirror::LONGEST_POLL_INTERVAL))), ..Built::new(task) })
    }
}
