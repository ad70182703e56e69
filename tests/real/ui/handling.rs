//! How the page behaves under the reader's hands: live updates, the keyboard, many tabs, and a keyway that stops.

use super::*;

const FOCUSED: &str = "document.activeElement.innerText";

/// Sixty services, of which these are critical.
fn services(critical: &[u8]) -> Value {
    let status = |n| if critical.contains(&n) { "critical" } else { "passing" };
    catalog((10..70).map(|n| entry(&format!("svc-{n}"), n, status(n))))
}

#[test]
fn the_keyboard_is_enough_and_an_update_disturbs_nothing() {
    in_namespace(|| {
        let builder = Keyway::builder().settings("http.token_file = 'token'").file("token", "s3cret");
        let keyway = builder.catalog(services(&[])).start();
        let mut page = Page::open(&url(&keyway, "").replace("://", "://reader:s3cret@"));
        page.wait_for_text("h1", "Every service is healthy");

        page.press("/");
        page.type_text("svc-2");
        page.wait_for("document.querySelectorAll('a.result').length", 10);
        assert_eq!(page.evaluate("location.hash"), "#/services?q=svc-2");
        ["ArrowDown", "ArrowDown", "ArrowDown", "ArrowUp"].into_iter().for_each(|key| page.press(key));
        assert_eq!(page.evaluate(FOCUSED), "svc-21");

        // The row with the focus goes to the top, and one with a selection goes past it.
        page.evaluate("getSelection().selectAllChildren(document.querySelectorAll('a.result')[5])");
        for (critical, first) in [(21, "svc-21"), (25, "svc-25")] {
            keyway.write_catalog(services(&[critical]));
            page.wait_for("document.querySelector('a.result').innerText", first);
            assert_eq!(page.evaluate(&format!("[{FOCUSED}, String(getSelection())]")), json!(["svc-21", "svc-25"]));
        }

        page.press("Enter");
        page.wait_for("document.title", "svc-21 · keyway");
        page.wait_for_text(INSTANCES, "10.0.0.21:80");
        let reaches_node = (0..10).any(|_| {
            page.press("Tab");
            page.evaluate(FOCUSED) == "app-21"
        });
        assert!(reaches_node);
        page.press("Enter");
        page.wait_for("document.title", "Node app-21 · keyway");
        page.press("/");
        page.type_text("svc-33");
        page.press("Enter");
        page.wait_for("document.title", "svc-33 · keyway");

        // The catalog changes, and two pulses pass, between the press and the release.
        page.go("/services?q=svc");
        page.wait_for("document.querySelectorAll('a.result').length", 60);
        let point = page.point_at("svc-60");
        let left_at = page.evaluate("scrollY");
        assert!(left_at.as_f64().unwrap() > 0.0);
        // The page's clock stops short of its limit for a press, which this one may outlast.
        page.evaluate(
            "{ const now = performance.now.bind(performance), end = now() + 1500;
               performance.now = () => Math.min(now(), end); true }",
        );
        page.mouse("mousePressed", &point);
        keyway.write_catalog(services(&[25, 69]));
        eventually("the change", || keyway.addresses("svc-69.service.consul").is_empty());
        page.evaluate("performance.clearResourceTimings()");
        page.wait_for("performance.getEntriesByType('resource').length >= 2", true);
        page.mouse("mouseReleased", &point);
        page.evaluate("delete performance.now");
        page.wait_for("[document.title, scrollY]", json!(["svc-60 · keyway", 0]));

        page.evaluate("history.back()");
        page.wait_for("[document.querySelector('#search').value, scrollY]", json!(["svc", left_at]));
    });
}

#[test]
fn eight_tabs_work_and_a_stopped_keyway_is_noticed() {
    in_namespace(|| {
        let mut keyway = Keyway::builder().settings("state_dir = 'state'").catalog(services(&[])).start();
        let mut page = Page::open(&url(&keyway, "/_consul/service/svc-10"));
        for n in 11..18 {
            page.wait_for_text(INSTANCES, &format!("10.0.0.{}:80", n - 1));
            page.open_tab(&url(&keyway, &format!("/_consul/service/svc-{n}")));
        }
        page.wait_for_texts(FLAG, &["healthy"]);
        assert!(keyway.get("/metrics").body.contains("\nkeyway_http_watchers 0\n"));

        keyway.signal(Signal::SIGSTOP);
        page.wait_for_text("#contact", "No contact with keyway: it does not answer. What you see is from");
        assert_eq!(page.texts("#sources"), ["no contact"]);
        assert_eq!(page.evaluate("document.title"), "No contact · svc-17 · keyway");
        page.wait_for_text(INSTANCES, "10.0.0.17:80");
        page.screenshot("lost");

        page.go("/_consul/service/svc-18");
        page.wait_for_text("main", "Without contact, this cannot be shown");
        assert!(!page.texts("main")[0].contains("17"));
        page.evaluate("history.back()");
        page.wait_for_text(INSTANCES, "10.0.0.17:80");

        keyway.write_catalog(services(&[17]));
        keyway.signal(Signal::SIGCONT);
        page.wait_for_texts(FLAG, &["down"]);
        assert_eq!(page.texts("#contact, #sources"), ["file live", ""]);

        keyway.stop();
        page.wait_for_text("#contact", "No contact");
        keyway.restart();
        page.wait_for_text("#timeline tr", "keyway was not running");
        page.wait_for("document.querySelector('.lane rect.gap') !== null", true);
        page.screenshot("gap");
    });
}
