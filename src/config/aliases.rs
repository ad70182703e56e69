//! The `[aliases]` table: reading it, and refusing the aliases that could never answer.

use foldhash::HashSet;

use crate::catalog::Text;
use crate::key::{Domain, Group, Key, NameBuffer, Qualifier, Subject};
use crate::lookup::policy::{Alias, AliasName, Choice, Target};
use crate::text::{Node, Problem, Value};

const MOST_TARGETS: usize = 32;
const MAX_WEIGHT: u32 = 1_000_000;
/// What a `*` stands for when a wildcard is tried out. The second is for `*.consul`.
const SAMPLES: [&str; 2] = ["x", "x.service"];

/// The aliases in the order of the file.
pub fn read(table: Option<&Node>) -> Result<Vec<Alias>, Problem> {
    let Some(table) = table.filter(|table| table.value != Value::Null) else { return Ok(Vec::new()) };
    if !matches!(table.value, Value::Table(_)) {
        return Err(table.problem("write a table, with a line such as \"db.corp.internal\" = \"db.service.consul\""));
    }
    let mut names = HashSet::default();
    let read_entry = |(name, node): &(Text, Node)| {
        let alias = read_alias(name, node).map_err(|problem| problem.on_line(node.line).under(name))?;
        match names.insert(alias.name.clone()) {
            true => Ok(alias),
            false => Err(node.problem("an earlier line has the same alias: keep one of them").under(name)),
        }
    };
    table.entries().iter().map(read_entry).collect()
}

fn read_alias(name: &str, node: &Node) -> Result<Alias, Problem> {
    let of_list = |item: &Node| Ok(Target { name: read_name(&item.read::<String>()?, item)?, weight: 1 });
    let (choice, targets): (_, Result<Vec<_>, _>) = match &node.value {
        Value::Table(sides) => (Choice::Split, sides.iter().map(|(name, weight)| read_side(name, weight)).collect()),
        _ => (Choice::First, node.items().iter().map(of_list).collect()),
    };
    let alias = Alias { name: read_name(name, node)?, choice, targets: targets? };
    let distinct: HashSet<_> = alias.targets.iter().map(|target| &target.name).collect();
    let remedy = if !(1..=MOST_TARGETS).contains(&alias.targets.len()) {
        format!("give it from 1 to {MOST_TARGETS} targets")
    } else if distinct.len() < alias.targets.len() {
        "a target is given twice: keep one of them".into()
    } else if alias.targets.iter().all(|target| target.weight == 0) {
        "its weights sum to zero, so nothing would be served: give a target a weight above 0".into()
    } else if !alias.name.is_wildcard && alias.targets.iter().any(|target| target.name.is_wildcard) {
        "a target may start with *. only if the alias does too".into()
    } else {
        return Ok(alias);
    };
    Err(Problem::new(remedy))
}

fn read_side(name: &str, weight: &Node) -> Result<Target, Problem> {
    // TOML reads a bare name with dots as tables within tables.
    if !name.contains('.') {
        return Err(weight.problem("put each name in quotes, as in \"db.corp.internal\" = \"db.service.consul\""));
    }
    let number = weight.as_str().and_then(|text| text.trim().trim_end_matches('%').parse().ok());
    let invalid = || weight.problem(format!("the weight of {name:?} must be a whole number from 0 to {MAX_WEIGHT}"));
    Ok(Target {
        name: read_name(name, weight)?,
        weight: number.filter(|number| *number <= MAX_WEIGHT).ok_or_else(invalid)?,
    })
}

fn read_name(text: &str, node: &Node) -> Result<AliasName, Problem> {
    let expected = "a DNS name of letters, digits, - and _, which may start with *.";
    AliasName::parse(text).ok_or_else(|| Problem::expected(expected, text).on_line(node.line))
}

/// The aliases, with the domains that give their names a meaning.
pub struct Table<'a> {
    pub aliases: &'a [Alias],
    pub domains: &'a [Domain],
}

impl Table<'_> {
    /// The position of the first alias that cannot work, and the remedy.
    pub fn validate(&self) -> Result<(), (usize, String)> {
        let mut all = self.aliases.iter().enumerate();
        all.try_for_each(|(position, alias)| self.validate_one(position, alias).map_err(|remedy| (position, remedy)))
    }

    /// A target that an alias shadows still means the service itself, which may not be what was meant.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.aliases.iter().enumerate().flat_map(move |(position, alias)| {
            self.next_of(position).filter(move |next| *next != position).map(move |next| {
                let (name, other) = (&alias.name, &self.aliases[next].name);
                format!("aliases.\"{name}\" does not follow the alias \"{other}\", since targets are not aliased again; if it should, give it the same targets")
            })
        })
    }

    fn validate_one(&self, position: usize, alias: &Alias) -> Result<(), String> {
        if let Some(domain) = self.domains.iter().find(|domain| alias.name.stem == domain.as_str()) {
            return Err(format!("it would hide the domain \"{domain}\" itself: choose a longer name"));
        }
        if let Some(others) = self.loop_from(position) {
            let names: Vec<_> = others.iter().chain([&position]).map(|at| self.aliases[*at].name.to_string()).collect();
            return Err(format!("it is a loop, {} -> {}: point it at a service", alias.name, names.join(" -> ")));
        }
        if let Some(own) =
            alias.name.own_key(self.domains).filter(|own| matches!(own.subject, Subject::Instances { .. }))
            && self.aliases[..position].iter().any(|earlier| earlier.name.own_key(self.domains).as_ref() == Some(&own))
        {
            return Err("an earlier alias is another spelling of the same name: keep one of them".into());
        }
        alias.targets.iter().try_for_each(|target| self.validate_target(alias, &target.name))
    }

    fn validate_target(&self, alias: &Alias, target: &AliasName) -> Result<(), String> {
        let can_answer = |key: Key<'_>| match &key.subject {
            _ if key.scope.get(Qualifier::SamenessGroup).is_some() => false,
            Subject::Instances { group: Group::Instance, tags, .. } => !tags.is_empty() || target.is_wildcard,
            Subject::Instances { .. } => true,
            Subject::Node(_) | Subject::Addr(_) => alias.choice == Choice::First,
            _ => false,
        };
        if SAMPLES
            .iter()
            .any(|labels| target.key(labels, self.domains, &mut NameBuffer::default()).is_some_and(can_answer))
        {
            return Ok(());
        }
        if self.aliases.iter().any(|other| other.name == *target) {
            return Err(format!(
                "\"{target}\" is an alias, and targets are not aliased again: repeat its targets here"
            ));
        }
        let domain = self.domains.first().map(Domain::as_str).unwrap_or_default();
        let kinds = if alias.choice == Choice::Split { "instances" } else { "instances or of a node" };
        Err(format!("\"{target}\" can never answer: write a name of {kinds}, such as \"web.service.{domain}\""))
    }

    /// The aliases through which the one at `start` leads back to itself. It may name the service
    /// that it shadows beside other targets, as a fallback list does.
    fn loop_from(&self, start: usize) -> Option<Vec<usize>> {
        if self.aliases[start].targets.len() == 1 && self.next_of(start).any(|next| next == start) {
            return Some(Vec::new());
        }
        let mut seen = HashSet::from_iter([start]);
        let mut paths: Vec<Vec<usize>> = vec![Vec::new()];
        while let Some(path) = paths.pop() {
            for next in self.next_of(path.last().copied().unwrap_or(start)) {
                if next == start && !path.is_empty() {
                    return Some(path);
                }
                paths.extend(seen.insert(next).then(|| [&path[..], &[next]].concat()));
            }
        }
        None
    }

    /// The aliases that have the names of this one's targets.
    fn next_of(&self, position: usize) -> impl Iterator<Item = usize> {
        let targets = self.aliases[position].targets.iter();
        targets.filter_map(|target| self.aliases.iter().position(|other| other.name == target.name))
    }
}
