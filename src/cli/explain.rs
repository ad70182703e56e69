//! `keyway explain`.

use super::client::{Client, Query};
use super::output::{self, Page, endpoint};
use super::{Exit, status};
use crate::http::{Conclusion, Explanation};

pub async fn run(query: &Query) -> anyhow::Result<Exit> {
    let client = Client::new(&query.connection)?;
    let (json, explanation): (_, Explanation) = client.fetch(query.request(&client, "/explain", "/explain")).await?;
    if query.connection.json {
        output::print_json(&json)?;
    } else {
        output::print(page(&explanation).as_bytes())?;
    }
    Ok(match explanation.outcome {
        Conclusion::Found => Exit::Done,
        Conclusion::Empty => Exit::Empty,
        Conclusion::Unknown => Exit::Unknown,
        Conclusion::CannotTell => Exit::CannotTell,
    })
}

fn page(explanation: &Explanation) -> Page {
    let mut page = Page::default();
    let stale =
        explanation.stale.then(|| format!("from a source that is down, {} old", output::age(explanation.age_seconds)));
    let lag = explanation.behind_seconds.map(|seconds| match seconds {
        0 => "none that keyway knows of".to_owned(),
        _ => format!("changes of the last {} may not show yet", output::age(Some(seconds))),
    });
    let near = (!explanation.near_misses.is_empty())
        .then(|| format!("did you mean {}?", explanation.near_misses.join(" or ")));
    let facts = [
        ("name", explanation.domain_internal.as_ref()),
        ("key", explanation.key.as_ref()),
        ("result", Some(&explanation.summary)),
        ("stale", stale.as_ref()),
        ("lag", lag.as_ref()),
        ("hint", near.as_ref()),
    ];
    let steps = explanation.steps.iter().map(|step| ("step", Some(step)));
    let notes = explanation.notes.iter().map(|note| ("note", Some(note)));
    for (label, text) in facts.into_iter().chain(steps).chain(notes) {
        text.inspect(|text| page.line(&format!("{label:8}{text}")));
    }

    let instances = explanation.instances.iter().map(|explained| {
        let instance = &explained.instance;
        [
            if explained.served { "yes" } else { "no" }.to_owned(),
            endpoint(&instance.address, instance.port),
            instance.entry.service.id.clone(),
            instance.entry.node.node.clone(),
            instance.zone.clone().unwrap_or_default(),
            instance.entry.service.tags.join(","),
            explained.reason.clone(),
        ]
    });
    page.table(["SERVED", "ADDRESS", "ID", "NODE", "ZONE", "TAGS", "REASON"], instances);
    let policy = explanation.policy.iter().map(|key| [key.key.clone(), key.value.to_string(), key.set_by.clone()]);
    page.table(["POLICY", "VALUE", "SET BY"], policy);
    status::sources(&mut page, &explanation.sources);
    page
}
