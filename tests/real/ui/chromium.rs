//! Headless Chromium, driven over its debugging pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Stdio};
use std::sync::mpsc::{Receiver, sync_channel};

use base64::prelude::{BASE64_STANDARD, Engine};
use tempfile::TempDir;

use crate::support::*;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --remote-debugging-pipe --window-size=1200,800";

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
        let target = page.call("Target.createTarget", json!({"url": url}))["targetId"].take();
        page.session =
            Some(page.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}))["sessionId"].take());
        page
    }

    /// The value of a JavaScript expression; null if it throws.
    pub fn evaluate(&mut self, expression: &str) -> Value {
        self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}))["result"]["value"]
            .take()
    }

    pub fn wait_for_text(&mut self, selector: &str, text: &str) {
        let mut shown = Value::Null;
        let found = wait::within(wait::DEADLINE, || {
            shown = self.evaluate(&format!("document.querySelector({selector:?}).innerText"));
            shown.as_str()?.contains(text).then_some(())
        });
        assert!(found.is_some(), "{selector} never showed {text:?}, only {shown}");
    }

    pub fn type_into(&mut self, selector: &str, text: &str) {
        self.evaluate(&format!("document.querySelector({selector:?}).select()"));
        self.call("Input.insertText", json!({"text": text}));
    }

    pub fn screenshot(&mut self) -> Vec<u8> {
        BASE64_STANDARD.decode(self.call("Page.captureScreenshot", json!({}))["data"].as_str().unwrap()).unwrap()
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
            if message["id"] == self.last_id {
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
