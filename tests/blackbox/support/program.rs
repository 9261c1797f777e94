//! Running the built program.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use http::Uri;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::{Connection, Raw, Request, eventually};

/// A run of `boxgate` being set up. Its working and home folder is a fresh one.
pub struct Launch {
    command: Command,
    folder: TempDir,
}

impl Launch {
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    /// Writes a file in the working folder, where a relative path in a setting finds it.
    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.folder.path().join(name), content).unwrap();
        self
    }

    pub fn spawn(mut self) -> Program {
        // Files, unlike pipes, never make the program wait for the test.
        let output = TempDir::new().unwrap();
        let file = |name| File::create(output.path().join(name)).unwrap();
        self.command.stdin(Stdio::null()).stdout(file("stdout")).stderr(file("stderr"));
        Program {
            child: Mutex::new(self.command.spawn().unwrap()),
            folder: self.folder,
            output,
            stops_gently: self.command.get_args().any(|argument| argument == "dev"),
        }
    }

    /// Spawns a proxy, and waits until it listens.
    pub async fn start(self) -> Proxy {
        let program = self.spawn();
        let listening = program.wait_for_log("listening").await;
        let port = |name| listening[name].as_u64().map(|port| u16::try_from(port).unwrap());
        Proxy { port: port("port").unwrap(), admin_port: port("admin_port"), program }
    }
}

/// A running `boxgate`, killed when dropped.
pub struct Program {
    child: Mutex<Child>,
    folder: TempDir,
    output: TempDir,
    /// `boxgate dev` has a command of its own to stop, which SIGKILL would leave running.
    stops_gently: bool,
}

impl Program {
    /// `boxgate` on any free loopback port, with nothing else from the environment but `PATH`.
    pub fn boxgate() -> Launch {
        Self::through(Command::new(env!("CARGO_BIN_EXE_boxgate")))
    }

    /// The same through a wrapper that ends by executing it, such as a shell that sets limits.
    pub fn through(mut command: Command) -> Launch {
        let folder = TempDir::new().unwrap();
        command.env_clear().env("HOME", folder.path()).current_dir(folder.path());
        Launch { command, folder }
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("PROXY_BIND", "127.0.0.1")
            .env("PROXY_PORT", "0")
    }

    /// A path in its working folder.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path().join(name)).unwrap()).into_owned()
    }

    /// The JSON lines logged so far.
    pub fn logs(&self) -> Vec<Value> {
        self.stderr().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// Waits for a log line with exactly this message.
    pub async fn wait_for_log(&self, message: &str) -> Value {
        let find = || self.logs().into_iter().find(|line| line["message"] == message);
        self.wait_until(|| find().is_some()).await;
        find().unwrap()
    }

    /// Waits for this text anywhere in its output.
    pub async fn wait_for_output(&self, text: &str) {
        self.wait_until(|| self.stdout().contains(text) || self.stderr().contains(text)).await;
    }

    async fn wait_until(&self, condition: impl Fn() -> bool) {
        eventually(async || condition() || !self.is_running()).await;
        assert!(condition(), "the program exited first: {:?}", self.status());
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().id()
    }

    pub fn signal(&self, signal: Signal) {
        assert!(self.is_running(), "the program has already exited");
        kill_process(Pid::from_child(&self.child.lock()), signal).unwrap();
    }

    pub fn is_running(&self) -> bool {
        self.status().is_none()
    }

    /// Waits for its exit code, which is `None` if a signal killed it.
    pub async fn exit_code(&self) -> Option<i32> {
        eventually(async || !self.is_running()).await;
        self.status().unwrap().code()
    }

    fn status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().unwrap()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        if self.stops_gently && self.is_running() {
            self.signal(Signal::TERM);
        } else {
            self.child.get_mut().kill().ok();
        }
        self.child.get_mut().wait().ok();
        if std::thread::panicking() {
            eprintln!("--- boxgate's output\n{}{}", self.stdout(), self.stderr());
        }
    }
}

/// A [`Program`] that is listening as a proxy.
pub struct Proxy {
    pub port: u16,
    /// Present with `.env("ADMIN_PORT", "0")`.
    pub admin_port: Option<u16>,
    pub program: Program,
}

impl Proxy {
    pub fn request(&self, method: &str, host: impl AsRef<str>, target: &str) -> Request {
        Request::new(self.port, method, host, target)
    }

    pub fn get(&self, host: impl AsRef<str>, target: &str) -> Request {
        self.request("GET", host, target)
    }

    pub fn post(&self, host: impl AsRef<str>, target: &str) -> Request {
        self.request("POST", host, target)
    }

    /// A `CONNECT` as the SDK sends it. Finish with [`Request::tunnel`], or await it for a refusal.
    pub fn connect(&self, host: impl AsRef<str>) -> Request {
        self.request("CONNECT", &host, host.as_ref())
    }

    /// A GET of an absolute URL, such as a redirect's, sent to this replica whatever its port.
    pub fn visit(&self, url: &str) -> Request {
        let url: Uri = url.parse().unwrap();
        self.get(url.authority().unwrap(), url.path_and_query().unwrap().as_str())
    }

    pub fn admin(&self, target: &str) -> Request {
        Request::new(self.admin_port.expect("ADMIN_PORT is set"), "GET", "localhost", target)
    }

    /// The URL that a browser or curl would use.
    pub fn url(&self, host: impl AsRef<str>, target: &str) -> String {
        format!("http://{}:{}{target}", host.as_ref(), self.port)
    }

    pub async fn raw(&self) -> Raw {
        Raw::connect(self.port).await
    }

    /// A connection to send several requests on. Otherwise each request gets its own.
    pub async fn connection(&self) -> Connection {
        Connection::open(self.port).await
    }
}

impl Deref for Proxy {
    type Target = Program;

    fn deref(&self) -> &Program {
        &self.program
    }
}
