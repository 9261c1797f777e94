//! Chromium, driven through chromedriver.

use std::os::unix::process::CommandExt;
use std::process::Command;

use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use rustix::process::{Pid, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

/// A person's: headless Chromium's own is never shown the warning page.
const AGENT: &str = "Mozilla/5.0 (X11; Linux x86_64) Chrome/140.0.0.0 Safari/537.36";
/// Nothing else resolves, so that the browser's own services reach nobody.
const HOSTS: &str = "MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";

/// It blocks third-party cookies, and accepts any certificate.
pub struct Browser {
    client: Client,
    _driver: Driver,
}

/// chromedriver, in a process group of its own with the browser.
struct Driver {
    program: Program,
    _profile: TempDir,
}

impl Drop for Driver {
    fn drop(&mut self) {
        let group = Pid::from_raw(self.program.pid().cast_signed()).unwrap();
        kill_process_group(group, Signal::KILL).ok();
    }
}

impl Browser {
    pub async fn start() -> Self {
        let (port, profile) = (ReservedPort::new(), TempDir::new().unwrap());
        let mut command = Command::new("chromedriver");
        command.arg(format!("--port={}", port.number()));
        command.process_group(0);
        let driver = Driver {
            program: (Program::through(command).env("TMPDIR", profile.path())).spawn(),
            _profile: profile,
        };
        driver.program.wait_for_output("started successfully").await;

        let capabilities = json!({
            "acceptInsecureCerts": true,
            "timeouts": { "script": 3 * PATIENCE.as_millis() },
            "goog:chromeOptions": {
                "args": [
                    "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
                    "--no-proxy-server", "--window-size=1200,900",
                    format!("--user-agent={AGENT}"), format!("--host-resolver-rules={HOSTS}"),
                ],
                "prefs": { "profile.cookie_controls_mode": 1 },
            },
        });
        let client = ClientBuilder::new(HttpConnector::new())
            .capabilities(serde_json::from_value(capabilities).unwrap())
            .connect(&format!("http://127.0.0.1:{}", port.number()))
            .await;
        Self { client: client.unwrap(), _driver: driver }
    }

    pub async fn open(&self, url: &str) {
        patiently(self.client.goto(url)).await.unwrap();
    }

    pub async fn enter_frame(&self) {
        self.client.enter_frame(0).await.unwrap();
    }

    /// The result of an async function with this body.
    pub async fn run(&self, script: &str) -> Value {
        self.execute(script).await.expect(script)
    }

    /// `None` if it fails, as it does while one page replaces another.
    pub async fn try_run(&self, script: &str) -> Option<Value> {
        self.execute(script).await.ok()
    }

    async fn execute(&self, script: &str) -> Result<Value, fantoccini::error::CmdError> {
        let script = format!("return (async () => {{ {script} }})()");
        self.client.execute(&script, Vec::new()).await
    }

    /// Waits for a page that has this text, and returns all of its text.
    pub async fn shows(&self, wanted: &str) -> String {
        let script = "return document.readyState == 'complete' && document.body.innerText";
        let mut shown = String::new();
        eventually(async || {
            if let Some(Value::String(text)) = self.try_run(script).await
                && text != shown
            {
                println!("waiting for {wanted:?}, the page shows {text:?}");
                shown = text;
            }
            shown.contains(wanted)
        })
        .await;
        shown
    }

    /// Waits until the element can be clicked, and clicks it.
    pub async fn click(&self, selector: &str) {
        println!("clicking {selector}");
        eventually(async || match self.client.find(Locator::Css(selector)).await {
            Ok(element) => element.click().await.is_ok(),
            Err(_) => false,
        })
        .await;
    }

    pub async fn fill(&self, selector: &str, text: &str) {
        self.click(selector).await;
        let field = self.client.find(Locator::Css(selector)).await.unwrap();
        field.send_keys(text).await.unwrap();
    }
}
