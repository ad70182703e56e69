//! Reads what an operator pastes: a DNS name, a key, or a URL that holds either.

use percent_encoding::percent_decode_str;

use crate::catalog::{ServiceId, fold};
use crate::http::tree::parse_name;
use crate::key::{DEFAULT_NAMESPACE, Domain, Key, ROOT, Scope, Subject, encode_segment};
use crate::lookup::{Rules, Snapshot};

/// What the page shows in full.
#[derive(Hash)]
pub enum Target {
    Key(Box<Key<'static>>),
    Malformed { text: String, cause: String },
}

impl Target {
    /// From a path in the page's address: a key, or `/name/` and a DNS name.
    pub fn from_path(path: &str, rules: &Rules) -> Self {
        match path.strip_prefix("/name/") {
            Some(name) => Self::from_name(&percent_decode_str(name).decode_utf8_lossy(), rules),
            None => Self::new(path, Key::from_path(path).map_err(|error| error.to_string())),
        }
    }

    fn from_name(name: &str, rules: &Rules) -> Self {
        let key = parse_name(name, rules).or_else(|failure| service_behind(name, rules).ok_or(failure.message));
        Self::new(name, key)
    }

    fn new(text: &str, key: Result<Key<'static>, String>) -> Self {
        key.map_or_else(|cause| Self::Malformed { text: text.to_owned(), cause }, |key| Self::Key(Box::new(key)))
    }

    /// The path for text in the search, if the text is meant as a name or a key and not as a word.
    pub fn path_for_search(text: &str, rules: &Rules) -> Option<String> {
        let text = without_wrapping(text);
        let path = text.trim_start_matches('/');
        let path = path.strip_prefix("explain/").unwrap_or(path);
        let (first, rest) = path.split_once('/').unwrap_or((path, ""));
        match first {
            _ if first.eq_ignore_ascii_case(ROOT) => Some(format!("/{path}")),
            "name" if !rest.is_empty() => Some(format!("/{path}")),
            _ if !rest.is_empty() => {
                let key = Key::from_path(&format!("/{ROOT}/{path}")).ok()?;
                matches!(key.subject, Subject::Instances { .. } | Subject::Node(_)).then(|| key.to_string())
            }
            _ => Self::path_for_name(without_port(first), rules),
        }
    }

    fn path_for_name(name: &str, rules: &Rules) -> Option<String> {
        match Self::from_name(name, rules) {
            // `consul` is a name too, but more likely a search for the service.
            Self::Key(key) if name.contains('.') || matches!(key.subject, Subject::Alias { .. }) => {
                Some(key.to_string())
            }
            _ => {
                let is_ours = rules.domains.iter().any(|domain| labels_in(&fold(name), domain).is_some());
                (is_ours || name.contains(".service.")).then(|| format!("/name/{}", encode_segment(name)))
            }
        }
    }
}

/// The key of the name that clients use. It leaves the local datacenter out, which would turn failover off.
pub fn key_of_service<'a>(snapshot: &Snapshot, id: &'a ServiceId) -> Key<'a> {
    let in_datacenter = |datacenter| Key::service(Scope::new(datacenter, &id.namespace), &id.name);
    let short = in_datacenter(None);
    if snapshot.is_local(id.datacenter.as_deref()) && snapshot.rules.aliases.find(&short).is_none() {
        return short;
    }
    in_datacenter(id.datacenter.as_deref())
}

/// For a name in the external domain or in Kubernetes's, which has no key of its own.
fn service_behind(name: &str, rules: &Rules) -> Option<Key<'static>> {
    let name = fold(name);
    let within = |domain: &Option<Domain>| labels_in(&name, domain.as_ref()?);
    let (namespace, service) = match (within(&rules.cluster_domain), within(&rules.external_domain)) {
        (Some(labels), _) => {
            let mut labels = labels.strip_suffix(".svc")?.rsplit('.');
            (labels.next()?, labels.next()?)
        }
        (None, label) => (DEFAULT_NAMESPACE, label?),
    };
    Some(Key::service(Scope::new(None, namespace), service).into_owned())
}

fn labels_in<'a>(name: &'a str, domain: &Domain) -> Option<&'a str> {
    name.strip_suffix('.').unwrap_or(name).strip_suffix(domain.as_str())?.strip_suffix('.')
}

/// Takes off quotes and parameters. Of a URL it keeps the path if that is keyway's, and else the host.
fn without_wrapping(text: &str) -> &str {
    let text = text.trim().trim_matches(['"', '\'', '`']);
    let text = text.split_once('?').filter(|(before, _)| before.contains('/')).map_or(text, |(before, _)| before);
    let Some((_, after_scheme)) = text.split_once("://") else { return text };
    let (authority, path) = after_scheme.split_once('/').unwrap_or((after_scheme, ""));
    match path.split('/').next() {
        Some(ROOT | "name" | "explain") => path,
        _ => authority.rsplit_once('@').map_or(authority, |(_, host)| host),
    }
}

fn without_port(name: &str) -> &str {
    name.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(name, |(host, _)| host)
}

#[test]
fn a_name_or_key_is_recognised_however_it_is_pasted() {
    let rules = Rules {
        domains: vec![Domain::consul()],
        cluster_domain: Some(Domain::cluster_local()),
        external_domain: "example.com".parse().ok(),
        ..Rules::default()
    };
    let web = Some("/_consul/service/web");
    for (text, path) in [
        (" \"WEB.service.consul.\" ", web),
        ("web.service.consul:8080", web),
        ("_web._tcp.service.consul", web),
        ("postgres://app@web.service.consul:5432/orders", web),
        ("http://127.0.0.1:8680/_consul/service/web?health=any", web),
        ("/explain/web.service.consul", web),
        ("service/web", web),
        ("web.example.com", web),
        ("/name/web.service.consul", Some("/name/web.service.consul")),
        ("_http._tcp.web.prod.svc.cluster.local", Some("/_consul/ns/prod/service/web")),
        ("web.servce.consul", Some("/name/web.servce.consul")),
        ("web.service.cosnul", Some("/name/web.service.cosnul")),
        ("web", None),
        ("consul", None),
        ("a/b", None),
        ("10.0.0.1:80", None),
        ("", None),
    ] {
        assert_eq!(Target::path_for_search(text, &rules).as_deref(), path, "{text}");
    }
}
