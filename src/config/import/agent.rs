//! The settings of a Consul agent, merged from its files as Consul merges them.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::de::DeserializeOwned;

use crate::config::file::MAX_MEBIBYTES;
use crate::text::{self, Format, Node, Problem, Value, same_key};

/// Tables whose keys merge one by one.
const TABLES: [&str; 11] = [
    "dns_config",
    "dns_config.soa",
    "dns_config.service_ttl",
    "acl",
    "acl.tokens",
    "ports",
    "addresses",
    "tls",
    "tls.defaults",
    "tls.https",
    "http_config",
];

/// In the order of the files.
pub struct Agent(Vec<Setting>);

pub struct Setting {
    /// Dotted.
    pub key: String,
    pub node: Node,
    file: Rc<PathBuf>,
}

impl Agent {
    pub fn read(path: &Path, warnings: &mut Vec<String>) -> anyhow::Result<Self> {
        let files =
            if path.is_dir() { text::files_in(path, &[Format::Json, Format::Hcl])? } else { vec![path.to_owned()] };
        anyhow::ensure!(!files.is_empty(), "{} has no .json or .hcl file: give the agent's own folder", path.display());
        let mut agent = Self(Vec::new());
        for file in files.into_iter().map(Rc::new) {
            let format = Format::of(&file).unwrap_or(Format::Hcl);
            let text = text::read(&file, MAX_MEBIBYTES)?;
            if text.trim().is_empty() {
                warnings.push(format!("{} is empty, so nothing is taken over from it", file.display()));
            }
            let root = format.parse(&text).map_err(|problem| problem.in_file(&file))?;
            agent.add("", &root, &file)?;
        }
        for file in hidden_files(path) {
            warnings.push(format!("{} is hidden, so keyway does not read it, though Consul does", file.display()));
        }
        Ok(agent)
    }

    fn add(&mut self, prefix: &str, table: &Node, file: &Rc<PathBuf>) -> anyhow::Result<()> {
        for block in table.items() {
            let Value::Table(entries) = &block.value else {
                return Err(block.problem("expected a table of keys and values").in_file(file));
            };
            for (key, node) in entries.iter().filter(|(_, node)| node.value != Value::Null) {
                let key = format!("{prefix}{key}");
                match TABLES.iter().find(|table| same_key(table, &key)) {
                    Some(table) => self.add(&format!("{table}."), node, file)?,
                    None => self.0.push(Setting { key, node: node.clone(), file: Rc::clone(file) }),
                }
            }
        }
        Ok(())
    }

    /// The last file wins.
    pub fn take(&mut self, key: &str) -> Option<Setting> {
        self.take_all(key).pop()
    }

    /// As [`Agent::take`], but an empty string stands for no value, as it does in Consul.
    pub fn take_given(&mut self, key: &str) -> Option<Setting> {
        self.take(key).filter(|setting| setting.node.as_str() != Some(""))
    }

    /// For a list, which grows with each file.
    pub fn take_all(&mut self, key: &str) -> Vec<Setting> {
        self.0.extract_if(.., |setting| same_key(&setting.key, key)).collect()
    }

    pub fn take_under(&mut self, prefix: &str) -> Vec<Setting> {
        self.0.extract_if(.., |setting| setting.key.starts_with(prefix)).collect()
    }
}

fn hidden_files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let hidden = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"."));
    hidden.map(|entry| entry.path()).filter(|path| matches!(Format::of(path), Some(Format::Json | Format::Hcl)))
}

impl Setting {
    pub fn read<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        self.node.read().map_err(|problem| self.locate(problem))
    }

    pub fn not_applied(&self, reason: &str) -> String {
        self.remark(&format!("not applied: {reason}"))
    }

    /// A warning with the setting's file, line and key.
    pub fn remark(&self, text: &str) -> String {
        self.error(text).to_string()
    }

    pub fn error(&self, message: impl std::fmt::Display) -> anyhow::Error {
        self.locate(self.node.problem(message))
    }

    fn locate(&self, problem: Problem) -> anyhow::Error {
        problem.under(&self.key).in_file(&self.file)
    }
}
