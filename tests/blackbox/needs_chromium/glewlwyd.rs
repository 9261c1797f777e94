//! Debian's glewlwyd: an identity provider that somebody else wrote.

use axum::extract::Request as Incoming;
use axum::middleware::map_request;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use boxgate_devstack::{Principal, api};
use ring::hmac;
use serde_json::{Value, json};

use crate::support::*;

pub const CLIENT_ID: &str = "previews";
pub const CLIENT_SECRET: &str = "the-client-secret";
/// Of its one user, [`USER`].
pub const PASSWORD: &str = "the-users-password";
const SIGNING_KEY: &str = "0123456789abcdef0123456789abcdef";

/// It follows no symbolic link out of its web folder, and Debian's is full of them.
const START: &str = "cp -rL /usr/share/glewlwyd/webapp web && rm -r web/config.json \
    && cp \"$(find /etc/glewlwyd -type f -name 'config*.json' | head -1)\" web/config.json \
    && sqlite3 -cmd 'pragma synchronous=off' db \
        </usr/share/dbconfig-common/data/glewlwyd/install/sqlite3 \
    && echo \"static_files_path=\\\"$PWD/web/\\\"\" >>conf && exec glewlwyd -c conf";

const SETTINGS: &str = r#"
bind_address="127.0.0.1"
api_prefix="api"
login_url="login.html"
log_mode="console"
log_level="INFO"
cookie_secure=0
admin_scope="g_admin"
profile_scope="g_profile"
hash_algorithm="SHA512"
user_module_path="/usr/lib/glewlwyd/user"
client_module_path="/usr/lib/glewlwyd/client"
user_auth_scheme_module_path="/usr/lib/glewlwyd/scheme"
plugin_module_path="/usr/lib/glewlwyd/plugin"
database={type="sqlite3" path="db"}
static_files_mime_types=({extension=".html" mime_type="text/html"},
  {extension=".json" mime_type="application/json"},
  {extension=".css" mime_type="text/css"}, {extension=".js" mime_type="text/javascript"})
"#;

pub struct Glewlwyd {
    port: ReservedPort,
    _program: Program,
}

impl Glewlwyd {
    pub async fn start() -> Self {
        let port = ReservedPort::new();
        let address = format!("port={0}\nexternal_url=\"http://127.0.0.1:{0}\"", port.number());
        let program = Program::through(std::process::Command::new("sh"))
            .args(["-c", START])
            .file("conf", address + SETTINGS)
            .spawn();
        let address = ("127.0.0.1", port.number());
        let listens = async || tokio::net::TcpStream::connect(address).await.is_ok();
        eventually(async || listens().await || !program.is_running()).await;
        assert!(program.is_running(), "glewlwyd did not start");
        Self { port, _program: program }
    }

    pub fn issuer(&self) -> String {
        format!("http://127.0.0.1:{}/api/oidc", self.port.number())
    }

    /// Turns on OIDC, and adds the user and a client that the user has consented to.
    pub async fn register(&self, callback: &str) {
        let scopes = ["openid", "profile"];
        let user = json!({ "username": USER, "password": PASSWORD, "scope": scopes });
        let plugin = json!({ "module": "oidc", "name": "oidc", "parameters": {
            "iss": self.issuer(), "jwt-type": "sha", "jwt-key-size": "256", "key": SIGNING_KEY,
            "auth-type-code-enabled": true, "pkce-allowed": true, "pkce-required": true,
            "allowed-scope": scopes,
        }});
        let client = json!({
            "client_id": CLIENT_ID, "name": "Previews", "confidential": true, "scope": [],
            "password": CLIENT_SECRET, "client_secret": CLIENT_SECRET, "redirect_uri": [callback],
            "authorization_type": ["code"], "token_endpoint_auth_method": ["client_secret_basic"],
        });
        let profile = json!({ "name": "profile", "password_required": true, "scheme": {} });
        // The account that a new database has.
        let administrator = json!({ "username": "admin", "password": "password" });
        let jar = Jar::default();
        for (path, body) in [
            ("auth/", &administrator),
            ("mod/plugin/", &plugin),
            ("scope/", &profile),
            ("client/", &client),
            ("user/", &user),
        ] {
            self.call("POST", path, body, &jar).await;
        }
        let (jar, consent) = (Jar::default(), json!({ "scope": scopes.join(" ") }));
        let password = json!({ "username": USER, "password": PASSWORD });
        self.call("POST", "auth/", &password, &jar).await;
        let grant = format!("auth/grant/{CLIENT_ID}");
        self.call("PUT", &grant, &consent, &jar).await;
    }

    async fn call(&self, method: &str, path: &str, body: &Value, jar: &Jar) {
        let target = format!("/api/{path}");
        let request = Request::new(self.port.number(), method, "127.0.0.1", &target);
        let reply = request.json(body).jar(jar).await;
        assert_eq!(reply.status, 200, "{path}: {reply:?}");
    }

    /// The stack's control plane, taking this provider's signed access tokens for [`USER`]'s.
    pub fn trusted_by(&self, stack: &Stack) -> Server {
        let (platform, issuer) = (stack.platform.clone(), self.issuer());
        let verify = move |request: Incoming| {
            let header = request.headers()["authorization"].to_str().unwrap();
            let token = header.trim_start_matches("Bearer ");
            if claims_of(token)
                .is_some_and(|it| it["iss"] == issuer && it["type"] == "access_token")
            {
                let user = Principal::User(USER.into());
                platform.records().bearers.insert(token.into(), user);
            }
            std::future::ready(request)
        };
        Server::router(api::router(stack.platform.clone()).layer(map_request(verify)))
    }
}

fn claims_of(jwt: &str) -> Option<Value> {
    let decode = |part| URL_SAFE_NO_PAD.decode(part).ok();
    let (signed, tag) = jwt.rsplit_once('.')?;
    let key = hmac::Key::new(hmac::HMAC_SHA256, SIGNING_KEY.as_bytes());
    hmac::verify(&key, signed.as_bytes(), &decode(tag)?).ok()?;
    serde_json::from_slice(&decode(signed.split_once('.')?.1)?).ok()
}
