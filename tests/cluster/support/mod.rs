pub mod idp;
pub mod release;
pub mod shell;
pub mod signer;
pub mod visitor;

use std::fmt::Debug;
use std::time::{Duration, Instant};

/// Under the minute that the kubelet takes by itself, so a change that is not pushed fails.
const PATIENCE: Duration = Duration::from_secs(45);

/// Waits until `observe` gives `expected`.
pub async fn until<T: PartialEq<E> + Debug, E: Debug>(expected: E, observe: impl AsyncFn() -> T) {
    within(PATIENCE, expected, observe).await;
}

pub async fn within<T: PartialEq<E> + Debug, E: Debug>(
    patience: Duration,
    expected: E,
    observe: impl AsyncFn() -> T,
) {
    let deadline = Instant::now() + patience;
    loop {
        let observed = observe().await;
        if observed == expected {
            return;
        }
        assert!(Instant::now() < deadline, "expected {expected:?}, and still see {observed:?}");
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

/// Makes a new connection for each request, so that a Service picks a Pod each time.
pub fn http() -> reqwest::Client {
    #[expect(deprecated, reason = "ring is the one provider that the workspace builds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0);
    client
        .redirect(reqwest::redirect::Policy::none())
        .timeout(Duration::from_secs(15))
        .build()
        .unwrap()
}
