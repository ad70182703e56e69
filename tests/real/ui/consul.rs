//! An incident in real Consul, from the overview down to a node.

use reqwest::Method;

use super::*;

const SETTINGS: &str = "state_dir = 'state'\nhttp.admin_token_file = 'admin.token'\n\
                        [services.search]\nfailover = ['dc2']\n[services.cache]\nfail_open = true\n\
                        [services.web]\nprefer = 'zone'\n";
const LONG_NODE: &str = "ip-10-0-0-9.eu-central-1.compute.internal.production-payments-autoscaling-group-7f9c4d";

fn instance(service: &str, last: u8) -> Instance {
    let zone = if last.is_multiple_of(2) { "eu-b" } else { "eu-a" };
    let instance = Instance::new(service, &format!("10.0.0.{last}"), 8080).node(&format!("app-{last}"));
    instance.field("Meta", json!({"keyway-zone": zone}))
}

fn set_check(consul: &Consul, node: &str, check: Value) {
    consul.api.put("/v1/catalog/register", &json!({"Node": node, "SkipNodeUpdate": true, "Check": check})).ok();
}

fn fail(consul: &Consul, instance: &Instance, output: &str) {
    let id = instance.service["ID"].as_str().unwrap();
    let check = json!({"CheckID": format!("service:{id}"), "Name": "http", "ServiceID": id, "Status": "critical", "Output": output});
    set_check(consul, instance.node["Node"].as_str().unwrap(), check);
}

/// An expression for the kinds of stretch in one instance's bar on the timeline, from the bottom layer up.
fn bar(address: &str) -> String {
    let lane = format!("[...document.querySelectorAll('.lane')].find(lane => lane.innerText.startsWith('{address}:'))");
    format!("[...{lane}.querySelectorAll('rect')].map(rect => rect.classList[0]).join(' ')")
}

#[test]
fn an_incident_is_followed_from_the_overview_to_its_cause() {
    in_namespace(|| {
        let (mut dc1, dc2) = Consul::federation("");
        let webs = [1, 2, 3, 4].map(|last| instance("web", last).tags(&[if last < 4 { "v1" } else { "v2" }]));
        let others = [("db", 5), ("cache", 6), ("search", 7), ("api", 1), ("api", 2), ("auth", 3), ("mail", 4)];
        dc1.seed(webs.iter().cloned().chain(others.map(|(service, last)| instance(service, last))));
        dc2.register(&instance("search", 20));
        let builder = Keyway::builder().args(["--consul", &dc1.url()]).settings(SETTINGS);
        let keyway = builder.file("admin.token", "s3cret\n").start();
        let mut page = Page::open(&url(&keyway, ""));
        page.wait_for_text("h1", "Every service is healthy");
        page.wait_for_texts("#sources", &["consul live"]);

        fail(&dc1, &webs[1], "GET /health: 503 Service Unavailable\n<b>pool exhausted</b>");
        let disk =
            json!({"CheckID": "disk", "Name": "Disk space", "Status": "critical", "Output": "/var is 100% full"});
        set_check(&dc1, "app-5", disk);
        fail(&dc1, &instance("cache", 6), "dial tcp 10.0.0.6:8080: i/o timeout");
        fail(&dc1, &instance("search", 7), "dial tcp 10.0.0.7:8080: connection refused");
        let admin = keyway.http().header("Authorization", "Bearer s3cret");
        Response::fetch(admin.request(Method::PUT, "/drains/api/app-1?for=1h&reason=kernel%20upgrade")).unwrap().ok();
        assert_eq!(keyway.ask("bd.service.consul", A).code(), NXDomain);

        page.wait_for_texts(RESULTS, &["db", "cache", "search", "web", "api"]);
        page.wait_for_texts("#attention td.state", &["down", "failing open", "failing over", "degraded", "partly out"]);
        assert_eq!(page.texts("h1"), ["2 services have nothing healthy"]);
        page.wait_for_text("#attention", "app-5: node check disk (Disk space) is critical: /var is 100% full");
        page.wait_for_text("#drains", "kernel upgrade");
        page.wait_for_text("#misses", "bd.service.consul from 127.0.0.1");
        page.wait_for_text("#changes tr", "removed db.service.consul 10.0.0.5:8080 on app-5 node check disk");
        page.wait_for_text("#all-sources", &dc1.http_addr().to_string());
        page.resize(1280, 1100);
        page.screenshot("ui");
        page.resize(1280, 860);

        page.click("db");
        page.click("app-5");
        page.wait_for_texts(FLAG, &["critical"]);
        page.wait_for_text("#checks", "critical Disk space disk /var is 100% full");
        page.wait_for_text(INSTANCES, "failing not served db 10.0.0.5:8080");
        page.screenshot("node");

        page.go("/_consul/service/web");
        page.wait_for_text(INSTANCES, "503 Service Unavailable");
        page.wait_for_texts("#zones li", &["eu-a 2 of 2 healthy", "eu-b 1 of 2 degraded"]);
        page.wait_for_text("#usage", "Nobody has asked");
        assert_eq!(keyway.dns().source("127.0.0.9").addresses("v1.web.service.consul"), ["10.0.0.1", "10.0.0.3"]);
        page.wait_for_text("#usage", "Asked 1 time 1 by DNS");
        page.wait_for_text("#usage li", "127.0.0.9");
        dc1.set_status(&webs[2], "critical");
        page.wait_for_text("#timeline tr", "removed 10.0.0.3:8080");
        dc1.set_status(&webs[2], "passing");
        page.wait_for(&bar("10.0.0.3"), "served served out");
        assert_eq!([page.evaluate(&bar("10.0.0.2")), page.evaluate(&bar("10.0.0.1"))], ["served out", "served"]);
        page.wait_for_text("#timeline tr", "503 Service Unavailable");
        page.resize(1280, 1180);
        page.screenshot("ui-service");
        page.resize(1280, 860);
        let changes = keyway.json("/history/web.service.consul")["Changes"].take();
        let removal = changes.as_array().unwrap().iter().rfind(|change| change["Change"] == "removed").unwrap();
        page.go(&format!("/_consul/service/web?at={}", removal["Time"].as_str().unwrap()));
        page.wait_for_texts("#moment code", &["10.0.0.1:8080", "10.0.0.4:8080"]);
        page.click("eu-b");
        page.wait_for_text(".summary", "1 of 4 instances are served");

        page.go("/_consul/service/search");
        page.wait_for_text(INSTANCES, "10.0.0.20:8080 app-20 in dc2");
        assert_eq!(keyway.addresses(&page.texts("#names code")[0]), ["10.0.0.20"]);
        page.click("app-20");
        page.wait_for_texts("h1", &["Node app-20 in dc2"]);
        page.wait_for_text(INSTANCES, "search 10.0.0.20:8080");
        page.type_into("#search", "search.service.dc2.consul");
        page.wait_for_texts("h1, .title .badge", &["search in dc2", "healthy"]);

        dc1.api.put("/v1/agent/service/register", &json!({"Name": "cron", "Port": 9})).ok();
        dc1.api.put("/v1/agent/maintenance?enable=true&reason=new%20disks", &json!(null)).ok();
        page.go("/_consul/service/cron");
        page.wait_for_text(INSTANCES, "taken out not served");
        page.wait_for_text(INSTANCES, "in maintenance (_node_maintenance)");
        page.click("server-dc1");
        page.wait_for_texts(FLAG, &["in maintenance"]);

        let long = instance("payments", 9).node(LONG_NODE).tags(&[&"traefik.http.routers.payments.rule".repeat(4)]);
        dc1.register(&long);
        fail(&dc1, &long, &format!("GET http://{LONG_NODE}:8080/health: 500"));
        page.prefer("dark");
        for (fragment, name) in [("/", "overview"), ("/_consul/service/payments", "service"), ("/services", "list")] {
            page.go(fragment);
            page.wait_for_text("td.reason", "/health: 500");
            for (width, least) in [(390, 300), (1280, 300)] {
                page.resize(width, 860);
                assert_readable(&mut page, least);
                page.screenshot(&format!("dark-{name}-{width}"));
            }
        }

        dc1.kill();
        page.go("/");
        page.wait_for_text("#troubles", "Source consul is stale for");
        page.wait_for_text("#sources", "consul stale");
        page.wait_for_text("#attention", "stale mail");
        page.screenshot("stale");
        page.click("mail");
        page.wait_for_text("#explanation", "This data is stale");
    });
}

#[test]
fn trouble_stands_out_among_ten_thousand_services() {
    in_namespace(|| {
        let consul = Consul::start();
        let job = |(n, (name, status)): (usize, (String, _))| {
            Instance::new(&name, &format!("10.0.{}.{}", n / 2500, n % 250), 80).status(status)
        };
        consul.seed(jobs().enumerate().map(job));
        let keyway = Keyway::builder().args(["--consul", &consul.url()]).start();
        assert_two_jobs_stand_out(&mut Page::open(&url(&keyway, "")), "consul");
    });
}
