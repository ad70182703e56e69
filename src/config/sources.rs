//! The list of sources: from `[[source]]` tables, flags and the registries' usual variables.

use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Environment;
use super::flags::{Given, replace_list};
use super::keys::{keys_of, take_keys};
use crate::catalog::Text;
use crate::source::{self, Kind, MaxStale, remote};
use crate::text::{Node, Problem, Value, nearest, same_key};

#[derive(Deserialize)]
struct Common {
    r#type: Option<Type>,
    name: Option<Text>,
    #[serde(default)]
    max_stale: MaxStale,
    #[serde(default, with = "humantime_serde")]
    hold_removals: Duration,
    required: Option<bool>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Type {
    Consul,
    Nomad,
    Kubernetes,
    File,
    Feed,
}

/// Evaluates `$change` on the first source of a type, after adding one if `$is_wanted` and there is none.
macro_rules! with_first {
    ($sources:expr, $variant:ident, $is_wanted:expr, $own:ident => $change:expr) => {{
        let is_it = |kind: &Kind| matches!(kind, Kind::$variant(_)) && !is_demo(kind);
        if $is_wanted && !$sources.iter().any(|source| is_it(&source.kind)) {
            $sources.push(unnamed(Kind::$variant(Default::default())));
        }
        if let Some(Kind::$variant($own)) = $sources.iter_mut().map(|source| &mut source.kind).find(|kind| is_it(kind))
        {
            $change;
        }
    }};
}

/// A source without a `name` key has an empty name until [`complete`].
pub fn read(tables: &[Node]) -> Result<Vec<source::Settings>, Problem> {
    let mut sources: Vec<source::Settings> = Vec::new();
    for table in tables {
        let source = read_table(table)?;
        if !source.name.is_empty() && sources.iter().any(|other| other.name == source.name) {
            return Err(table.problem(format!("two sources are named {:?}: rename one", source.name)));
        }
        sources.push(source);
    }
    Ok(sources)
}

fn read_table(table: &Node) -> Result<source::Settings, Problem> {
    let mut own = table.clone();
    let common: Common = take_keys(&mut own)?;
    let common_keys = keys_of::<Common>();
    let misspelt = own.entries().iter().find(|(key, _)| nearest(key, common_keys.iter().copied()).is_some());
    if let Some((key, node)) = misspelt {
        return Err(Problem::unknown_key(key, common_keys).on_line(node.line));
    }
    let is_name = |name: &Text| (1..=64).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_graphic());
    if !common.name.as_ref().is_none_or(is_name) {
        let node = table.get("name").unwrap_or(table);
        return Err(node.problem("write 1 to 64 ASCII characters without spaces").under("name"));
    }
    let kind = match common.r#type {
        None => return Err(table.problem("`type` is missing: add one of consul, nomad, kubernetes, file, feed")),
        Some(Type::Consul) => Kind::Consul(read_remote(own, |own: &mut source::consul::Settings| &mut own.remote)?),
        #[cfg(feature = "nomad")]
        Some(Type::Nomad) => Kind::Nomad(read_remote(own, |own: &mut source::nomad::Settings| &mut own.remote)?),
        #[cfg(not(feature = "nomad"))]
        Some(Type::Nomad) => return Err(table.problem(compiled_out("nomad"))),
        #[cfg(feature = "kubernetes")]
        Some(Type::Kubernetes) => Kind::Kubernetes(own.read()?),
        #[cfg(not(feature = "kubernetes"))]
        Some(Type::Kubernetes) => return Err(table.problem(compiled_out("kubernetes"))),
        Some(Type::File) => Kind::File(own.read()?),
        Some(Type::Feed) => Kind::Feed(read_remote(own, |own: &mut source::feed::Settings| &mut own.remote)?),
    };
    let (name, required) = (common.name.unwrap_or_default(), common.required.unwrap_or(true));
    let Common { max_stale, hold_removals, .. } = common;
    Ok(source::Settings { is_named: !name.is_empty(), name, kind, max_stale, hold_removals, required })
}

/// Reads a table that has the keys of [`remote::Settings`] beside those of `Own`. serde's `flatten`
/// would do that too, but would let unknown keys through.
fn read_remote<Own: DeserializeOwned>(
    mut table: Node,
    remote_of: fn(&mut Own) -> &mut remote::Settings,
) -> Result<Own, Problem> {
    let known = [keys_of::<remote::Settings>(), keys_of::<Own>()].concat();
    let mut given = table.entries().iter().filter(|(_, node)| node.value != Value::Null);
    if let Some((key, node)) = given.find(|(key, _)| !known.iter().any(|known| same_key(known, key))) {
        return Err(Problem::unknown_key(key, &known).on_line(node.line));
    }
    let remote = take_keys(&mut table)?;
    let mut own = table.read()?;
    *remote_of(&mut own) = remote;
    Ok(own)
}

#[cfg(not(all(feature = "nomad", feature = "kubernetes")))]
fn compiled_out(feature: &str) -> String {
    format!("this keyway was built without the {feature} source: use a build with the Cargo feature `{feature}`")
}

/// Flags and variables go to the first source of their type only: a second Consul is another
/// cluster, which must get neither the first one's address nor its token.
pub fn complete(sources: &mut Vec<source::Settings>, given: &Given, environment: Environment) -> anyhow::Result<()> {
    let variable = |name: &str| {
        let is_beaten = (name == "CONSUL_HTTP_ADDR" && !given.consul.is_empty())
            || (name == "NOMAD_ADDR" && !given.nomad.is_empty());
        environment(name).filter(|value| !is_beaten && !value.is_empty())
    };
    with_first!(sources, Consul, !given.consul.is_empty(), own => replace_list(&mut own.remote.addresses, &given.consul));

    #[cfg(feature = "nomad")]
    with_first!(sources, Nomad, !given.nomad.is_empty(), own => {
        replace_list(&mut own.remote.addresses, &given.nomad);
        own.apply_environment(&variable)?
    });
    #[cfg(not(feature = "nomad"))]
    anyhow::ensure!(given.nomad.is_empty(), "--nomad: {}", compiled_out("nomad"));

    #[cfg(feature = "kubernetes")]
    with_first!(sources, Kubernetes, given.kubeconfig.is_some(), own => {
        own.kubeconfig = given.kubeconfig.clone().or(own.kubeconfig.take())
    });
    #[cfg(not(feature = "kubernetes"))]
    anyhow::ensure!(given.kubeconfig.is_none(), "--kubeconfig: {}", compiled_out("kubernetes"));

    with_first!(sources, File, !given.file.is_empty(), own => replace_list(&mut own.paths, &given.file));
    with_first!(sources, Feed, !given.feed.is_empty(), own => replace_list(&mut own.remote.addresses, &given.feed));
    if given.demo && !sources.iter().any(|source| is_demo(&source.kind)) {
        sources.push(unnamed(Kind::File(source::file::Settings { demo: true, ..Default::default() })));
    }
    with_first!(sources, Consul, sources.is_empty(), own => own.apply_environment(&variable)?);
    give_names(sources);
    Ok(())
}

fn unnamed(kind: Kind) -> source::Settings {
    source::Settings {
        name: Text::default(),
        is_named: false,
        kind,
        max_stale: MaxStale::default(),
        hold_removals: Duration::ZERO,
        required: true,
    }
}

fn is_demo(kind: &Kind) -> bool {
    matches!(kind, Kind::File(own) if own.demo)
}

fn give_names(sources: &mut [source::Settings]) {
    let mut taken: foldhash::HashSet<Text> = sources.iter().map(|source| source.name.clone()).collect();
    for source in sources.iter_mut().filter(|source| source.name.is_empty()) {
        let stem = match &source.kind {
            Kind::Consul(_) => "consul",
            #[cfg(feature = "nomad")]
            Kind::Nomad(_) => "nomad",
            #[cfg(feature = "kubernetes")]
            Kind::Kubernetes(_) => "kubernetes",
            Kind::File(own) if own.demo => "demo",
            Kind::File(_) => "file",
            Kind::Feed(_) => "feed",
        };
        let mut names = std::iter::once(stem.into()).chain((2..).map(|n| compact_str::format_compact!("{stem}-{n}")));
        source.name = names.find(|name| taken.insert(name.clone())).unwrap_or_default();
    }
}
