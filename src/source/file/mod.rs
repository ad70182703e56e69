//! The file source: service definitions in Consul's shape, with checks that keyway runs itself.

mod check;
mod definition;
mod document;
mod files;
mod mirror;
mod plan;
mod probe;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use self::files::Files;
use super::{Built, Context};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Files, or folders of them.
    pub paths: Vec<PathBuf>,
    /// Adds the built-in catalog.
    pub demo: bool,
}

impl Settings {
    pub fn describe(&self) -> String {
        let demo = self.demo.then(|| "the built-in demo catalog".to_owned());
        self.paths.iter().map(|path| path.display().to_string()).chain(demo).collect::<Vec<_>>().join(", ")
    }

    /// Loads the files without running any check. Returns what in them has no effect.
    pub fn check(&self) -> anyhow::Result<Vec<String>> {
        Ok(Files::open(self)?.take_warnings())
    }

    pub fn build(&self, context: Context) -> anyhow::Result<Built> {
        Ok(Built::new(mirror::run(Files::open(self)?, context)))
    }
}
