//! Just enough WebDriver to use a page in headless Chromium.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";
pub const ESCAPE: &str = "\u{e00c}";
pub const RIGHT: &str = "\u{e014}";

/// A place in the window, in pixels.
#[derive(Clone, Copy, Debug)]
pub struct Spot {
    pub x: i64,
    pub y: i64,
}

impl Spot {
    pub fn moved(self, right: i64, down: i64) -> Self {
        Self { x: self.x + right, y: self.y + down }
    }

    fn action(self) -> Value {
        json!({ "type": "pointerMove", "x": self.x, "y": self.y })
    }
}

pub struct Browser {
    driver: Child,
    url: String,
}

impl Browser {
    /// `None` if Chromium or its driver is not installed.
    pub fn start() -> Option<Self> {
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
        Some(browser)
    }

    pub fn open(&self, page: &Path) {
        self.post("/url", json!({ "url": format!("file://{}", page.display()) }));
    }

    pub fn become_a_phone(&self) {
        let screen = json!({ "width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": true });
        self.post("/goog/cdp/execute", json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": screen }));
        let touch = json!({ "cmd": "Emulation.setTouchEmulationEnabled", "params": { "enabled": true } });
        self.post("/goog/cdp/execute", touch);
    }

    /// `scheme` is `light` or `dark`.
    pub fn prefer(&self, scheme: &str) {
        let features = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        self.post("/goog/cdp/execute", json!({ "cmd": "Emulation.setEmulatedMedia", "params": features }));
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

    /// Waits first for the frame in which the page draws what has come into sight.
    pub fn evaluate(&self, expression: &str) -> Value {
        let drawn = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))";
        self.post("/execute/sync", json!({ "script": format!("return {drawn}.then(() => {expression})"), "args": [] }))
    }

    /// The text of the first element that `selector` finds.
    #[track_caller]
    pub fn text(&self, selector: &str) -> String {
        self.texts(selector).into_iter().next().expect(selector)
    }

    pub fn has_focus(&self, selector: &str) -> bool {
        self.evaluate(&format!("document.activeElement === document.querySelector({selector:?})")) == true
    }

    /// Whether the whole of an element is on the screen, with nothing on top of its middle.
    pub fn shows(&self, selector: &str) -> bool {
        let test = "found => { const box = found.getBoundingClientRect();
            const fits = box.height > 0 && box.left >= 0 && box.top >= 0 && box.right <= innerWidth && box.bottom <= innerHeight;
            return fits && found.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2)) }";
        self.evaluate(&format!("({test})(document.querySelector({selector:?}))")) == true
    }

    /// The text of each element that `selector` finds.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        serde_json::from_value(
            self.evaluate(&format!("[...document.querySelectorAll({selector:?})].map(found => found.textContent)")),
        )
        .unwrap()
    }

    pub fn scroll_to(&self, selector: &str) {
        self.evaluate(&format!("document.querySelector({selector:?}).scrollIntoView({{ block: 'nearest' }})"));
    }

    pub fn middle_of(&self, selector: &str) -> Spot {
        let rectangle =
            self.evaluate(&format!("document.querySelector({selector:?}).getBoundingClientRect().toJSON()"));
        let middle =
            |start: &str, end: &str| rectangle[start].as_f64().unwrap().midpoint(rectangle[end].as_f64().unwrap());
        Spot { x: middle("left", "right") as i64, y: middle("top", "bottom") as i64 }
    }

    fn use_pointer(&self, kind: &str, actions: &[Value]) {
        let pointer =
            json!({ "type": "pointer", "id": kind, "parameters": { "pointerType": kind }, "actions": actions });
        self.post("/actions", json!({ "actions": [pointer] }));
    }

    fn stroke(&self, kind: &str, from: Spot, to: Spot) {
        let button = |action: &str| json!({ "type": action, "button": 0 });
        self.use_pointer(kind, &[from.action(), button("pointerDown"), to.action(), button("pointerUp")]);
    }

    pub fn hover(&self, spot: Spot) {
        self.use_pointer("mouse", &[spot.action()]);
    }

    pub fn drag(&self, from: Spot, to: Spot) {
        self.stroke("mouse", from, to);
    }

    pub fn double_click(&self, spot: Spot) {
        let [down, up] = ["pointerDown", "pointerUp"].map(|action| json!({ "type": action, "button": 0 }));
        self.use_pointer("mouse", &[spot.action(), down.clone(), up.clone(), down, up]);
    }

    pub fn tap(&self, spot: Spot) {
        self.stroke("touch", spot, spot);
    }

    pub fn click(&self, selector: &str) {
        self.scroll_to(selector);
        let spot = self.middle_of(selector);
        self.drag(spot, spot);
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
