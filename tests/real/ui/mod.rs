//! The page, in a real browser. `SCREENSHOT=docs/ui.png` saves the picture that the docs show.

mod chromium;

use self::chromium::Page;
use crate::support::*;

const MARKUP: &str = "<img src=x onerror=window.ran=1>";

#[test]
fn a_service_is_found_among_ten_thousand_and_seen_to_fail() {
    in_namespace(|| {
        let consul = Consul::start();
        let web = |last: u8, tag| {
            Instance::new("web", &format!("10.0.0.{last}"), 8080).node(&format!("app-{last}")).tags(&[tag])
        };
        consul.seed([web(1, "v1"), web(2, "v1"), web(3, "v2"), Instance::new("web-admin", "10.0.0.9", 8443)]);
        consul.register(&Instance::new(MARKUP, "10.0.0.4", 80).tags(&[MARKUP]));
        let filler = (0..10_000).map(|n| json!({"name": format!("job-{n}"), "address": "10.1.0.1", "port": 80}));
        let builder = Keyway::builder().args(["--consul", &consul.url()]);
        let keyway = builder.catalog(json!({"services": Vec::from_iter(filler)})).start();
        let fail = |instance: &Instance, output: &str| {
            let id = instance.service["ID"].as_str().unwrap();
            let check = json!({"CheckID": format!("service:{id}"), "Name": "http", "ServiceID": id, "Status": "critical", "Output": output});
            consul
                .api
                .put(
                    "/v1/catalog/register",
                    &json!({"Node": instance.node["Node"], "SkipNodeUpdate": true, "Check": check}),
                )
                .ok();
        };
        let open_first = "document.querySelector('a.service').click()";

        let mut page = Page::open(&format!("{}/ui", keyway.url()));
        page.wait_for_text("#sources", "consul live");
        page.wait_for_text("#services", "9804 more");
        page.wait_for_text("#detail", "datacenters/");
        page.type_into("#search", "web");
        page.wait_for_text("#services", "web-admin");
        page.evaluate(open_first);
        page.wait_for_text("#detail", "3 of 3 instances are served");
        page.wait_for_text("#detail", "_web._tcp.service.dc1.consul");

        fail(&web(2, "v1"), "GET /health: 503 Service Unavailable");
        page.wait_for_text("#detail", "2 of 3 instances are served");
        page.wait_for_text(".instances", "503 Service Unavailable");
        page.wait_for_text("#services", "2/3");
        if let Some(path) = std::env::var_os("SCREENSHOT") {
            std::fs::write(path, page.screenshot()).unwrap();
        }

        fail(&Instance::new(MARKUP, "10.0.0.4", 80), &format!("</td>{MARKUP}"));
        page.type_into("#search", "<img");
        page.wait_for_text("#services", MARKUP);
        page.evaluate(open_first);
        page.wait_for_text("h1", MARKUP);
        page.wait_for_text(".instances", &format!("</td>{MARKUP}"));
        assert_eq!(page.evaluate("[document.images.length, 'ran' in window]"), json!([0, false]));
    });
}
