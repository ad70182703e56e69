//! What the comparison with a real Consul cannot show: positions, bounds, and fields of newer versions.

use super::*;
use crate::catalog::Text;
use crate::http::consul::entries::{HealthRow, Shape};

fn compiled(text: &str) -> Result<Filter, Refusal> {
    HealthRow::filter(text)
}

fn admits(text: &str) -> bool {
    HealthRow::specimen().is_admitted_by(&compiled(text).unwrap(), &mut Budget::default()).unwrap()
}

#[test]
fn a_mistake_is_refused_at_its_character() {
    for (before, after, says) in [
        ("Service.Port ", "= 80", "expected `==`"),
        ("Service.", "Prot == 80", r#"Service has no field "Prot""#),
        ("Node.Node == \"é\" and ", "Nod.Node == a", r#"has no field "Nod""#),
        ("Service.Port == ", "http", "a whole number"),
        ("Service.Tags ", "== v1", "is a list"),
        ("Node.Address == ", "10.0.0.1", "put it in quotes"),
        ("Node.Node == ", "\"a", "close this quote"),
        ("Node.Node matches ", "\"\\d\"", "backticks"),
        ("Node.Node matches ", "`(`", "regular expression"),
        ("(Service.Port == 1", "", "`)`"),
        ("Checks.", "Notes == a", "does not keep"),
        ("not Service.Meta.", "1 == a", "starts with a letter"),
    ] {
        let refusal = compiled(&format!("{before}{after}")).err().unwrap();
        assert_eq!(refusal.position, before.chars().count() + 1, "{before}{after}: {refusal}");
        assert!(refusal.to_string().contains(says), "{before}{after}: {refusal}");
    }
}

#[test]
fn length_nesting_and_patterns_are_bounded() {
    let nested = |depth| format!("{}Service.Port == 1{}", "(".repeat(depth), ")".repeat(depth));
    let joined = |one: &str, count| vec![one; count].join(" or ");
    for (largest, too_large) in [
        (nested(32), nested(33)),
        ("not ".repeat(32) + "Service.Port == 1", "not ".repeat(2000) + "Service.Port == 1"),
        (joined("Service.Port == 1", 390), joined("Service.Port == 1", 391)),
        (joined("Node.Node matches a", 16), joined("Node.Node matches a", 17)),
        ("Node.Node matches `a{1000}`".to_owned(), "Node.Node matches `(a{1000}){1000}`".to_owned()),
    ] {
        assert!(compiled(&largest).is_ok(), "{largest}");
        assert!(compiled(&too_large).is_err(), "{too_large}");
    }
}

#[test]
fn a_pass_ends_before_a_costly_pattern_meets_a_long_text() {
    struct Long(Text);
    impl Record for Long {
        fn field(&self, _: &str) -> Option<Value<'_>> {
            Some(Value::Text(&self.0))
        }
    }
    let entry = Long("b".repeat(1 << 20).into());
    let outcome = |text| Filter::new(text, &entry).unwrap().admits(&entry, &mut Budget::default());
    assert!(outcome("X matches `a{1000}`").is_err());
    assert!(outcome("X matches b").unwrap());
}

#[test]
fn the_fields_of_newer_consuls_can_be_selected() {
    assert!(admits("Service.Ports.Name == http and Service.Ports.Default == true and Service.Locality.Zone == a"));
    assert!(admits("Node.Locality.Region != north and Service.Proxy.Mode == direct"));
    assert!(!admits("Service.Ports is empty or Service.Ports.Port == 81"));
}
