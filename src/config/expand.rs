//! `${env.NAME}`, `${host.name}` and `${host.ip}` in the strings of a settings file.

use super::Environment;
use crate::catalog::Text;
use crate::source::Host;
use crate::text::{Node, Problem, Value};

pub struct Variables<'a> {
    pub host: &'a Host,
    pub environment: Environment<'a>,
}

impl Variables<'_> {
    pub fn expand(&self, node: &mut Node) -> Result<(), Problem> {
        let line = node.line;
        match &mut node.value {
            Value::Null => Ok(()),
            Value::Scalar(text) => self.expand_text(text).map_err(|problem| problem.on_line(line)),
            Value::List(items) => items.iter_mut().try_for_each(|item| self.expand(item)),
            Value::Table(entries) => entries.iter_mut().try_for_each(|(key, node)| {
                self.expand_text(key).map_err(|problem| problem.on_line(node.line))?;
                self.expand(node).map_err(|problem| problem.under(key))
            }),
        }
    }

    /// One pass, so a variable's value is never expanded in turn.
    fn expand_text(&self, text: &mut Text) -> Result<(), Problem> {
        let (mut expanded, mut rest) = (Text::default(), text.as_str());
        while let Some((before, after)) = rest.split_once("${") {
            expanded.push_str(before);
            if before.ends_with('$') {
                expanded.push('{');
                rest = after;
                continue;
            }
            let unclosed = || Problem::new("a ${ is never closed: add the }, or write $${ for a literal ${");
            let (name, after) = after.split_once('}').ok_or_else(unclosed)?;
            expanded.push_str(&self.value(name.trim())?);
            rest = after;
        }
        *text = expanded + rest;
        Ok(())
    }

    fn value(&self, name: &str) -> Result<String, Problem> {
        match name.split_once('.') {
            Some(("host", "name")) => Ok(self.host.node.to_string()),
            // Listening on loopback in its place would look ready, and serve nobody until the next restart.
            Some(("host", "ip")) if self.host.ip.is_loopback() => Err(Problem::new(
                "${host.ip} has no value, since this host has no address yet: start keyway once the network is up",
            )),
            Some(("host", "ip")) => Ok(self.host.ip.to_string()),
            Some(("env", variable)) if variable.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') => {
                let unset = || Problem::new(format!("the environment variable {variable} is not set: set it"));
                (self.environment)(variable).ok_or_else(unset)
            }
            _ => Err(Problem::expected("${env.NAME}, ${host.name} or ${host.ip} (a literal ${ is written $${)", name)),
        }
    }
}
