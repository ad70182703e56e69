//! `keyway check`: everything that `serve` would refuse, without listening or connecting.

use std::io::Write;

use crate::config::{self, Flags, Loaded};
use crate::source::Kind;

pub fn run(flags: &Flags) -> anyhow::Result<()> {
    let Loaded { settings, mut warnings } = config::load(flags)?;
    for source in &settings.sources {
        if let Kind::File(own) = &source.kind {
            warnings.extend(own.check()?);
        }
    }
    for warning in warnings {
        writeln!(std::io::stderr(), "warning: {warning}")?;
    }
    Ok(std::io::stdout().write_all(settings.to_toml()?.as_bytes())?)
}
