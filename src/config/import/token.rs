//! The token with which the agent answers DNS.

use std::path::PathBuf;

use super::Import;
use crate::source::remote;
use crate::text::{self, Format};

/// In the agent's `data_dir`.
const SAVED_TOKENS: &str = "acl-tokens.json";
const REMEDY: &str = "give keyway a token with CONSUL_HTTP_TOKEN_FILE or token_file";

impl Import<'_> {
    pub(super) fn token(&mut self, source: Option<&mut remote::Settings>) -> anyhow::Result<()> {
        let keys = ["acl.tokens.dns", "acl.tokens.default", "acl_token"];
        let token = keys.into_iter().find_map(|key| self.agent.take_given(key));
        let reason = match source {
            Some(source) if source.token.is_none() && source.token_file.is_none() => {
                source.token = token.map(|setting| setting.read()).transpose()?;
                return self.warn_of_tokens_set_at_run_time(source.token.is_some());
            }
            Some(_) => "the Consul source has a token of its own",
            None => "no source is a Consul; add --consul",
        };
        self.warnings.extend(token.map(|setting| setting.not_applied(reason)));
        Ok(())
    }

    /// A token from `consul acl set-agent-token` beats the agent's files. With another token than
    /// the agent's, keyway could see fewer services, and Consul would not say so.
    fn warn_of_tokens_set_at_run_time(&mut self, has_token: bool) -> anyhow::Result<()> {
        let mut turned_on = |key| -> anyhow::Result<_> {
            let Some(setting) = self.agent.take_given(key) else { return Ok(None) };
            Ok(setting.read::<bool>()?.then_some(setting))
        };
        let (acls, persistence) = (turned_on("acl.enabled")?, turned_on("acl.enable_token_persistence")?);
        let data_dir = self.agent.take_given("data_dir");
        let file =
            data_dir.as_ref().map(|setting| setting.read::<PathBuf>()).transpose()?.map(|at| at.join(SAVED_TOKENS));

        let warning = match (data_dir, file.as_deref().map_or(Saved::Unknown, saved_in), persistence, acls) {
            (Some(setting), Saved::ForDns(file), ..) => setting.not_applied(&format!(
                "{file} holds a token from `consul acl set-agent-token`, which the agent prefers to its settings; {REMEDY}"
            )),
            (_, Saved::Unknown, Some(setting), _) => setting.not_applied(&format!(
                "keyway cannot read {SAVED_TOKENS} in the agent's data_dir; if `consul acl set-agent-token` was used, {REMEDY}"
            )),
            (.., Some(setting)) if !has_token => setting.remark(&format!(
                "the agent's files have no token for DNS, so keyway sends none; if the agent was given one with \
                 `consul acl set-agent-token`, {REMEDY}"
            )),
            _ => return Ok(()),
        };
        self.warnings.push(warning);
        Ok(())
    }
}

enum Saved {
    /// With the file's name.
    ForDns(String),
    NoneForDns,
    Unknown,
}

fn saved_in(file: &std::path::Path) -> Saved {
    if file.try_exists().is_ok_and(|exists| !exists) {
        return Saved::NoneForDns;
    }
    let Some(tokens) = text::read(file, 1).ok().and_then(|text| Format::Json.parse(&text).ok()) else {
        return Saved::Unknown;
    };
    let has = |kind| tokens.get(kind).and_then(|token| token.as_str()).is_some_and(|token| !token.is_empty());
    if has("dns") || has("default") { Saved::ForDns(file.display().to_string()) } else { Saved::NoneForDns }
}
