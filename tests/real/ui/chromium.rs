//! Headless Chromium, driven over its debugging pipe with real key presses and clicks.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, Stdio};
use std::sync::mpsc::{Receiver, sync_channel};

use base64::prelude::{BASE64_STANDARD, Engine};
use tempfile::TempDir;

use crate::support::*;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --remote-debugging-pipe --hide-scrollbars";

/// A browser, whose methods act on the tab that was opened last. A script error in any tab fails the test.
pub struct Page {
    browser: Child,
    commands: ChildStdin,
    messages: Receiver<Value>,
    last_id: u64,
    session: Option<Value>,
    _profile: TempDir,
}

impl Page {
    pub fn open(url: &str) -> Self {
        let profile = TempDir::new().unwrap();
        let mut command = program("sh");
        // The pipe is file descriptors 3 and 4.
        command.args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 >/dev/null 2>&1"#]).arg(program("chromium").get_program());
        command.args(FLAGS.split_whitespace()).arg(format!("--user-data-dir={}", profile.path().display()));
        command.args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        let mut browser = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();

        let (output, (sender, messages)) = (BufReader::new(browser.stdout.take().unwrap()), sync_channel(1024));
        std::thread::spawn(move || {
            output
                .split(0)
                .map_while(Result::ok)
                .try_for_each(|bytes| sender.send(serde_json::from_slice(&bytes).unwrap()))
        });
        let commands = browser.stdin.take().unwrap();
        let mut page = Self { browser, commands, messages, last_id: 0, session: None, _profile: profile };
        page.open_tab(url);
        page
    }

    /// In a window of its own, so that the earlier tabs stay visible and go on reading.
    pub fn open_tab(&mut self, url: &str) {
        self.session = None;
        let target = self.call("Target.createTarget", json!({"url": "about:blank", "newWindow": true}));
        let mut attached = self.call("Target.attachToTarget", json!({"targetId": target["targetId"], "flatten": true}));
        self.session = Some(attached["sessionId"].take());
        self.call("Runtime.enable", json!({}));
        self.resize(1280, 860);
        self.call("Page.navigate", json!({"url": url}));
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics);
    }

    /// `light` or `dark`.
    pub fn prefer(&mut self, scheme: &str) {
        self.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
    }

    /// As if this were typed after the `#` in the address bar.
    pub fn go(&mut self, fragment: &str) {
        self.evaluate(&format!("location.hash = {}", json!(fragment)));
    }

    /// The value of a JavaScript expression; null if it throws.
    pub fn evaluate(&mut self, expression: &str) -> Value {
        self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}))["result"]["value"]
            .take()
    }

    #[track_caller]
    pub fn wait_for(&mut self, expression: &str, expected: impl Into<Value>) {
        eventually_eq(expression, || self.evaluate(expression), expected.into());
    }

    /// What each matching element shows, with one space between words.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({selector:?})].map(one => one.innerText)");
        let texts: Vec<String> = serde_json::from_value(self.evaluate(&all)).unwrap_or_default();
        texts.iter().map(|text| text.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
    }

    #[track_caller]
    pub fn wait_for_texts(&mut self, selector: &str, expected: &[&str]) {
        eventually_eq(selector, || self.texts(selector), expected);
    }

    /// Waits until some matching element shows this among its text.
    #[track_caller]
    pub fn wait_for_text(&mut self, selector: &str, text: &str) {
        let found = wait::within(wait::DEADLINE, || self.texts(selector).into_iter().find(|one| one.contains(text)));
        assert!(found.is_some(), "{selector} never showed {text:?}; the page shows {:?}", self.texts("body"));
    }

    /// Replaces the text of a field.
    pub fn type_into(&mut self, selector: &str, text: &str) {
        self.evaluate(&format!("document.querySelector({selector:?}).select()"));
        self.type_text(text);
    }

    pub fn type_text(&mut self, text: &str) {
        self.call("Input.insertText", json!({"text": text}));
    }

    pub fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            "ArrowUp" => (38, ""),
            "ArrowDown" => (40, ""),
            "/" => (191, "/"),
            _ => panic!("add the key {key}"),
        };
        for kind in ["keyDown", "keyUp"] {
            let event = json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text});
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    #[track_caller]
    pub fn click(&mut self, link: &str) {
        let point = self.point_at(link);
        self.mouse("mousePressed", &point);
        self.mouse("mouseReleased", &point);
    }

    /// Scrolls to the first link in the view that starts with this text, and gives its place in the window.
    #[track_caller]
    pub fn point_at(&mut self, link: &str) -> Value {
        let script = format!(
            "{{ const link = [...document.querySelectorAll('main a')].find(one => one.textContent.startsWith({}));
                link.scrollIntoView({{block: 'nearest'}});
                const box = link.getClientRects()[0];
                [box.x + box.width / 2, box.y + box.height / 2] }}",
            json!(link)
        );
        eventually_some(&format!("the link {link}"), || Some(self.evaluate(&script)).filter(Value::is_array))
    }

    pub fn mouse(&mut self, kind: &str, point: &Value) {
        let event = json!({"type": kind, "x": point[0], "y": point[1], "button": "left", "clickCount": 1});
        self.call("Input.dispatchMouseEvent", event);
    }

    /// Saves `<name>.png` in the folder that `SCREENSHOTS` names, if it is set.
    pub fn screenshot(&mut self, name: &str) {
        let Some(folder) = std::env::var_os("SCREENSHOTS") else { return };
        let picture = BASE64_STANDARD.decode(self.call("Page.captureScreenshot", json!({}))["data"].as_str().unwrap());
        std::fs::write(Path::new(&folder).join(format!("{name}.png")), picture.unwrap()).unwrap();
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.last_id += 1;
        let mut command = json!({"id": self.last_id, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        self.commands.write_all(format!("{command}\0").as_bytes()).unwrap();
        loop {
            let mut message = self.messages.recv_timeout(wait::DEADLINE * 2).expect("a reply from Chromium");
            assert!(message["method"] != "Runtime.exceptionThrown", "a script failed: {:#}", message["params"]);
            if message["id"] == self.last_id {
                assert!(message["error"].is_null() || method == "Runtime.evaluate", "{method}: {message}");
                return message["result"].take();
            }
        }
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        self.browser.kill().ok();
        self.browser.wait().ok();
    }
}
