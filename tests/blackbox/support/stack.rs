//! The proxy's peers: a control plane, a runner and an IdP, each on a port of its own.

use std::ops::Deref;
use std::sync::atomic::{AtomicU32, Ordering};

use boxgate_devstack::{Platform, Principal, api, runner, sign_in};

use super::{Calls, Launch, Preview, Program, Server, TestBox};

/// Browsers and curl resolve every name under `localhost`, and trust it with `Secure` cookies.
pub const DOMAIN: &str = "preview.localhost";
pub const PROXY_KEY: &str = "the-proxy-key";
/// A member of every new box.
pub const USER: &str = sign_in::USER;
/// A bearer that stands for [`USER`].
pub const USER_TOKEN: &str = "the-user-token";
/// A bearer that is, under the same name, a member of every new box.
pub const API_KEY: &str = "the-organization-key";

pub struct Stack {
    /// For what has no method here: `stack.platform.records().runner_key = ...`.
    pub platform: Platform,
    pub api: Server,
    pub runner: Server,
    pub idp: Server,
    calls: Calls,
}

impl Stack {
    pub fn start() -> Self {
        let (platform, calls) = (Platform::new(PROXY_KEY, ""), Calls::default());
        let stack = Self {
            api: Server::router(calls.watch(api::router(platform.clone()))),
            runner: Server::router(calls.watch(runner::router(platform.clone()))),
            idp: Server::router_at(|url| {
                calls.watch(sign_in::router(platform.clone(), url, DOMAIN))
            }),
            platform,
            calls,
        };
        stack.platform.records().runner_url = stack.runner.url();
        stack.add_bearer(API_KEY, Principal::ApiKey(API_KEY.into()));
        stack.add_bearer(USER_TOKEN, Principal::User(USER.into()));
        stack
    }

    /// A replica of the proxy, with plain HTTP as its protocol, yet to be started.
    pub fn proxy(&self) -> Launch {
        self.configure(Program::boxgate())
    }

    /// Points any launch at this stack, such as one made with [`Program::through`].
    pub fn configure(&self, launch: Launch) -> Launch {
        launch
            .env("PROXY_PROTOCOL", "http")
            .env("PROXY_API_KEY", PROXY_KEY)
            .env("BOXLITE_API_URL", format!("{}/api", self.api.url()))
    }

    /// A new box with a public tunnel to `guest` on port 3000.
    pub fn public(&self, guest: Server) -> Preview {
        self.add_box().public(3000, guest)
    }

    /// A new box with a private tunnel to `guest` on port 3000.
    pub fn private(&self, guest: Server) -> Preview {
        self.add_box().private(3000, guest)
    }

    /// A running box with no tunnels.
    pub fn add_box(&self) -> TestBox {
        static SERIAL: AtomicU32 = AtomicU32::new(0);
        self.add_box_named(&format!("TestBox{:05}", SERIAL.fetch_add(1, Ordering::Relaxed)))
    }

    pub fn add_box_named(&self, id: &str) -> TestBox {
        TestBox::create(&self.platform, id)
    }

    pub fn add_bearer(&self, bearer: &str, principal: Principal) {
        self.platform.records().bearers.insert(bearer.into(), principal);
    }

    pub fn remove_bearer(&self, bearer: &str) {
        self.platform.records().bearers.remove(bearer);
    }

    /// Presses the IdP's button as `user`, and returns the callback URL that it redirects to.
    pub async fn approve(&self, authorize_url: &str, user: &str) -> String {
        let target = authorize_url.strip_prefix(&self.idp.url()).expect("a URL of this IdP");
        let reply = self.idp.request("POST", target).form(&[("user", user)]).await;
        reply.assert_status(303).location().to_owned()
    }
}

impl Deref for Stack {
    type Target = Calls;

    fn deref(&self) -> &Calls {
        &self.calls
    }
}
