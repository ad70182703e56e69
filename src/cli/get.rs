//! `keyway get`, and the tables that `keyway watch` shares with it.

use reqwest::StatusCode;
use serde::Deserialize;

use super::Exit;
use super::client::{Client, Query};
use super::output::{self, Page, endpoint};
use crate::http::{AddrView, ErrorBody, FolderView, InstanceView, NodeKeyView, ServiceView};

/// Whatever a key can give. A folder's fields are also a service's and a node's, so it comes after them.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum Answer {
    Service(ServiceView),
    Instance(Box<InstanceView>),
    Node(Box<NodeKeyView>),
    Addr(AddrView),
    Folder(FolderView),
    Value(String),
    Failure(ErrorBody),
}

pub async fn run(query: &Query) -> anyhow::Result<Exit> {
    let client = Client::new(&query.connection)?;
    let response = client.send(query.request(&client, "", "/name")).await?;
    let status = response.status();
    let body = client.body(response).await?;
    let answer = client.parse(&body)?;
    if query.connection.json {
        output::print_json(&body)?;
    } else if let Answer::Failure(failure) = &answer {
        output::note("error", &failure.error);
    } else {
        output::print(answer.page().as_bytes())?;
    }
    Ok(match answer {
        Answer::Failure(_) if status == StatusCode::NOT_FOUND => Exit::Unknown,
        Answer::Failure(_) => Exit::CannotTell,
        Answer::Service(service) => {
            if service.head.stale {
                output::note("warning", "this comes from a source that is down; see keyway status");
            }
            if service.instances.is_empty() { Exit::Empty } else { Exit::Done }
        }
        _ => Exit::Done,
    })
}

impl Answer {
    pub fn page(&self) -> Page {
        let mut page = Page::default();
        match self {
            Self::Service(service) if service.instances.is_empty() => {
                page.line(&format!("no instance is served; keyway explain {} says why", service.head.folder.key));
            }
            Self::Service(service) => instances(&mut page, &service.instances),
            Self::Instance(instance) => instances(&mut page, std::slice::from_ref(instance)),
            Self::Node(view) => {
                let status = view.checks.iter().map(|check| check.status).max().unwrap_or_default();
                let row = [&view.node.node, &view.address, status.as_str(), &view.node.datacenter];
                page.table(["NODE", "ADDRESS", "STATUS", "DATACENTER"], [row.map(String::from)]);
            }
            Self::Addr(view) => view.addresses.iter().for_each(|address| page.line(address)),
            Self::Folder(folder) => folder.children.iter().for_each(|child| page.line(child)),
            Self::Value(value) => page.line(value),
            Self::Failure(failure) => page.line(&failure.error),
        }
        page
    }
}

fn instances(page: &mut Page, instances: &[InstanceView]) {
    let rows = instances.iter().map(|InstanceView { address, port, status, source, entry, .. }| {
        [
            endpoint(address, *port),
            status.as_str().to_owned(),
            entry.service.id.clone(),
            entry.node.node.clone(),
            entry.node.datacenter.clone(),
            source.clone(),
            entry.service.tags.join(","),
        ]
    });
    page.table(["ADDRESS", "STATUS", "ID", "NODE", "DATACENTER", "SOURCE", "TAGS"], rows);
}
