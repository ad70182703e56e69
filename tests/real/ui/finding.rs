//! Finding what is wrong, and finding a name, in catalog files.

use super::*;

const MARKUP: &str = "<img src=x onerror=window.ran=1>";

#[test]
fn trouble_stands_out_among_ten_thousand_services() {
    in_namespace(|| {
        let jobs = jobs().map(|(name, status)| entry(&name, 1, status));
        let fleet = (0..2000).map(|n| {
            let tag = if n % 400 == 399 { "canary" } else { "stable" };
            json!({"name": "fleet", "node": format!("n{n}"), "address": format!("10.1.{}.{}", n / 250, n % 250), "tags": [tag]})
        });
        let keyway = Keyway::serving(catalog(jobs.chain(fleet)));

        let mut page = Page::open(&url(&keyway, ""));
        assert_two_jobs_stand_out(&mut page, "fleet");

        page.go("/_consul/service/fleet");
        page.wait_for_text("#instances .pager", "1 to 200 of 2,000");
        page.type_into("[name=find]", "10.1.7.24");
        page.wait_for_texts("#instances td a", &["n1774"]);
        page.screenshot("large-service");
        page.click("canary");
        page.wait_for_texts("#instances td a", &["n1199", "n1599", "n1999", "n399", "n799"]);
        page.wait_for_text("#instances", "1,995 other instances lack the tag");
        page.wait_for_text(".summary", "5 of 2000 instances are served");
    });
}

#[test]
fn any_name_is_found_flagged_and_shown_as_text() {
    in_namespace(|| {
        let settings = "datacenter = 'dc1'\n[services.search]\nfailover = ['dc2']\n[services.cache]\nfail_open = true\n\
                        [aliases]\n'db.corp.internal' = 'primary.db.service.consul'\n";
        let entries = [
            with(entry("db", 1, "passing"), "tags", json!(["primary"])),
            entry("search", 2, "critical"),
            with(entry("search", 3, "passing"), "datacenter", json!("dc2")),
            entry("cache", 4, "critical"),
            entry("queue", 5, "warning"),
            entry("École", 12, "passing"),
            with(entry(MARKUP, 6, "passing"), "tags", json!([MARKUP])),
            entry("a/b", 7, "passing"),
            entry("a\\b", 8, "passing"),
            entry("50% #1?", 9, "passing"),
            entry("..", 10, "passing"),
        ];
        let keyway = Keyway::builder().settings(settings).catalog(catalog(entries)).start();

        let mut page = Page::open(&url(&keyway, "//"));
        page.wait_for_texts("#attention td.state", &["failing open", "failing over", "warning"]);
        page.wait_for_texts(RESULTS, &["cache", "search", "queue"]);
        page.resize(390, 860);
        assert_readable(&mut page, 300);
        page.resize(1280, 860);
        page.click("search");
        page.wait_for_texts(FLAG, &["failing over"]);
        assert_eq!(keyway.addresses(&page.texts("#names code")[0]), ["10.0.0.3"]);
        page.screenshot("failover");

        page.type_into("#search", "primry.db.service.consul");
        page.wait_for_text(".summary", "it lacks the tag \"primry\"");
        page.screenshot("near-miss");
        page.click("primary.db.service.consul");
        page.wait_for_text(INSTANCES, "10.0.0.1:80");
        for (pasted, title, summary) in [
            ("/_consul/service/queue", "queue", "1 of 1 instances are served"),
            ("db.corp.internal", "db.corp.internal", "1 of 1 instances are served"),
            ("quue.service.consul", "quue", "No source has this service"),
            ("postgres://app@DB.service.consul.:5432/orders", "db", "1 of 1 instances are served"),
        ] {
            page.type_into("#search", pasted);
            page.wait_for_texts("h1", &[title]);
            page.wait_for_text(".summary", summary);
        }

        for (text, results) in [
            ("école", &["École"][..]),
            ("10.0.0.1", &["app-1", "db"]),
            ("E\u{301}COLE", &["École"]),
            ("APP-5", &["app-5", "queue"]),
        ] {
            page.type_into("#search", text);
            page.wait_for_texts(RESULTS, results);
        }

        page.type_into("#search", "cahce");
        page.wait_for_texts("#near-misses a", &["cache.service.consul"]);

        for (name, last) in [("École", 12), ("a\\b", 8), ("a/b", 7), ("50% #1?", 9), ("..", 10), (MARKUP, 6)] {
            page.type_into("#search", name);
            page.wait_for_texts(RESULTS, &[name]);
            page.click(name);
            page.wait_for_text(INSTANCES, &format!("10.0.0.{last}:80"));
            assert_eq!(page.texts("h1"), [name]);
            let past = if name == ".." { "A browser cannot ask".to_owned() } else { format!("10.0.0.{last}:80") };
            page.wait_for_text("#timeline", &past);
        }
        page.wait_for_text("#tags", MARKUP);
        assert_eq!(page.evaluate("[document.images.length, 'ran' in window]"), json!([0, false]));

        for (fragment, text) in [
            ("/%zz", "is not a key"),
            ("/_consul/", "datacenters"),
            ("/services?health=sick", "is not valid"),
            ("//example.com/x", "is not a key"),
            ("/_consul/service/db?since=ever&at=never&from=9", "10.0.0.1:80"),
        ] {
            page.go(fragment);
            page.wait_for_text("main", text);
        }
        assert_eq!(keyway.json("/misses"), json!([]));
        let usage = keyway.json("/usage");
        let used = usage["Services"].as_array().unwrap().iter().filter(|service| service["Count"] != 0);
        assert!(used.clone().all(|service| service["Name"].as_str().unwrap().starts_with("search.")), "{usage}");
        assert!(used.clone().all(|service| service["Count"] == 1) && used.count() > 0, "{usage}");
    });
}
