//! Just enough WebDriver to use a page in headless Chromium.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

pub struct Browser {
    driver: Child,
    url: String,
}

impl Browser {
    /// `None` if Chromium or its driver is not installed.
    pub fn open(page: &Path) -> Option<Self> {
        let (chromium, chromedriver) = (which::which("chromium").ok()?, which::which("chromedriver").ok()?);
        let mut driver = Command::new(chromedriver).arg("--port=0").stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(driver.stdout.take().unwrap()).lines().map(Result::unwrap);
        let port = lines
            .find_map(|line| Some(line.split_once("successfully on port ")?.1.trim_end_matches('.').to_owned()))
            .unwrap();
        std::thread::spawn(move || lines.count());
        let mut browser = Self { driver, url: format!("http://127.0.0.1:{port}/session") };
        let mut args =
            vec!["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--window-size=1200,1000"];
        args.extend(["--disable-background-networking", "--disable-component-update", "--disable-sync"]);
        args.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let options = json!({ "goog:chromeOptions": { "binary": chromium, "args": args }, "goog:loggingPrefs": { "browser": "ALL", "performance": "ALL" } });
        let id = browser.post("", json!({ "capabilities": { "alwaysMatch": options } }))["sessionId"].clone();
        browser.url += &format!("/{}", id.as_str().unwrap());
        browser.requests();
        browser.post("/url", json!({ "url": format!("file://{}", page.display()) }));
        Some(browser)
    }

    #[expect(deprecated, reason = "the provider that the product uses")]
    fn client() -> reqwest::blocking::Client {
        let _ = rustls::crypto::ring::default_provider().install_default();
        reqwest::blocking::Client::builder().no_proxy().timeout(None).build().unwrap()
    }

    fn post(&self, path: &str, body: Value) -> Value {
        let response = Self::client().post(format!("{}{path}", self.url)).body(body.to_string()).send().unwrap();
        let status = response.status();
        let reply: Value = serde_json::from_reader(response).unwrap();
        assert!(status.is_success(), "{path}: {reply}");
        reply["value"].clone()
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    /// The text of each element that `selector` finds.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        serde_json::from_value(
            self.evaluate(&format!("[...document.querySelectorAll({selector:?})].map(found => found.textContent)")),
        )
        .unwrap()
    }

    /// Moves the mouse to `x` pixels right of the element's centre, then does each of `buttons`.
    pub fn point(&self, selector: &str, x: i32, buttons: &[&str]) {
        let element =
            self.evaluate(&format!("(found => (found.scrollIntoView(), found))(document.querySelector({selector:?}))"));
        let mut actions = vec![json!({ "type": "pointerMove", "origin": element, "x": x, "y": 0 })];
        actions.extend(buttons.iter().map(|button| json!({ "type": button, "button": 0 })));
        self.post("/actions", json!({ "actions": [{ "type": "pointer", "id": "mouse", "actions": actions }] }));
    }

    pub fn click(&self, selector: &str) {
        self.point(selector, 0, &["pointerDown", "pointerUp"]);
    }

    pub fn press(&self, key: &str) {
        let actions = ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key }));
        self.post("/actions", json!({ "actions": [{ "type": "key", "id": "keyboard", "actions": actions }] }));
    }

    pub fn console(&self) -> Value {
        self.post("/se/log", json!({ "type": "browser" }))
    }

    /// The addresses asked for since the last call.
    pub fn requests(&self) -> Vec<String> {
        let log = self.post("/se/log", json!({ "type": "performance" }));
        let events = log
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| serde_json::from_str::<Value>(entry["message"].as_str().unwrap()).unwrap());
        events.filter_map(|event| event["message"]["params"]["request"]["url"].as_str().map(String::from)).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = Self::client().delete(&self.url).send();
        let _ = self.driver.kill();
        let _ = self.driver.wait();
    }
}
