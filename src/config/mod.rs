//! Settings: flags over the environment over the file over a Consul agent's own settings.

mod aliases;
mod expand;
mod file;
mod flags;
mod host;
mod import;
mod keys;
mod settings;
mod sources;
mod validate;

#[cfg(any(test, fuzzing))]
pub use aliases::read as read_aliases;
pub use flags::{Flags, VARIABLES_HELP};
pub use settings::{Log, LogFormat, LogLevel, Settings};

use crate::source::Host;

/// Looks up an environment variable.
type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

pub struct Loaded {
    pub settings: Settings,
    /// To be logged: settings that were not applied, and the like.
    pub warnings: Vec<String>,
    /// The settings file has nothing in it, as after a failed write.
    pub is_blank: bool,
}

/// Called at start and on every reload.
pub fn load(flags: &Flags) -> anyhow::Result<Loaded> {
    load_on(flags, &host::this_host(), &|name| std::env::var(name).ok())
}

/// What `serve` would make of `--consul` and `--consul-config` alone, with Consul's variables and none of keyway's.
pub fn load_agent(url: Option<String>, consul_config: Option<String>) -> anyhow::Result<Settings> {
    let environment = |name: &str| std::env::var(name).ok().filter(|_| !name.starts_with("KEYWAY_"));
    Ok(load_on(&Flags::of_agent(url, consul_config), &host::this_host(), &environment)?.settings)
}

fn load_on(flags: &Flags, host: &Host, environment: Environment) -> anyhow::Result<Loaded> {
    let given = flags.over(environment)?;
    let file = file::File::read(given.config.as_deref(), host, environment)?;
    let mut settings = file.settings(host)?;
    sources::complete(&mut settings.sources, &given, environment)?;
    given.apply(&mut settings);
    // systemd lists the folders of `StateDirectory=` with colons between them.
    let from_systemd = || Some(environment("STATE_DIRECTORY")?.split(':').find(|path| !path.is_empty())?.into());
    settings.state_dir = settings.state_dir.or_else(from_systemd);
    let imported = match &given.consul_config {
        Some(path) => import::apply(path, &mut settings, &|key| given.sets(key) || file.sets(key))?,
        None => import::Imported::default(),
    };
    tell_file_sources(&mut settings);
    validate::settings(&settings).map_err(|(key, remedy)| match given.sets(&key) {
        true => anyhow::anyhow!("{key}: {remedy}"),
        false => imported.blame(&key, &remedy).unwrap_or_else(|| file.blame(&key, &remedy)),
    })?;
    let aliases = aliases::Table { aliases: &settings.aliases, domains: &settings.domains() };
    aliases.validate().map_err(|(position, remedy)| file.blame_alias(position, &remedy))?;
    let warnings = file.warning().into_iter().chain(imported.warnings).chain(aliases.warnings());
    let warnings = warnings.chain(validate::warnings(&settings)).collect();
    Ok(Loaded { settings, warnings, is_blank: file.warning().is_some() })
}

fn tell_file_sources(settings: &mut Settings) {
    use crate::source::{Kind, file::Surroundings};
    let datacenter = settings.datacenter.as_deref().map(crate::catalog::fold);
    let has_registry = settings.sources.iter().any(|source| !matches!(source.kind, Kind::File(_)));
    for source in &mut settings.sources {
        if let Kind::File(own) = &mut source.kind {
            own.surroundings = Surroundings { datacenter: datacenter.clone(), has_registry };
        }
    }
}
