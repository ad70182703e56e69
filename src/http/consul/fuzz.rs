//! What must hold for any filter.

use super::entries::{CatalogRow, CheckRow, HealthRow, NodeRow, ServiceRow, Shape};
use super::filter::Budget;

/// Any text is refused at a place within it, or is a filter whose negation says the opposite.
pub fn filter(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    for check in [on::<HealthRow>, on::<CatalogRow>, on::<ServiceRow>, on::<NodeRow>, on::<CheckRow>] {
        check(&text);
    }
}

fn on<Row: Shape>(text: &str) {
    let admits = |filter| Row::specimen().is_admitted_by(&filter, &mut Budget::default()).unwrap();
    let verdict = match Row::filter(text) {
        Ok(filter) => admits(filter),
        Err(refusal) => return assert!((1..=text.chars().count() + 1).contains(&refusal.position), "{refusal}"),
    };
    match Row::filter(&format!("not ({text})")) {
        Ok(negation) => assert_ne!(admits(negation), verdict),
        Err(refusal) => assert!(refusal.to_string().contains("may "), "only a bound may refuse it: {refusal}"),
    }
}
