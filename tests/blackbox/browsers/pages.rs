//! Errors as pages.

use boxgate_devstack::StartError;

use super::assert_page;
use crate::support::*;

#[tokio::test]
async fn a_navigation_gets_each_errors_status_as_a_page() {
    let stack = Stack::start();
    let proxy = stack.proxy().env("WAKE_TIMEOUT_SEC", "1").start().await;
    let [closed, slow, stopped, broken, shut] = [(); 5].map(|()| stack.public(Server::echo()));
    for app in [&closed, &slow] {
        app.guest.down().await;
    }
    for app in [&slow, &stopped, &broken] {
        app.sandbox.stop().await;
    }
    (stopped.sandbox).refuse_wake(Some(StartError::AutoResumeOff));
    (broken.sandbox).refuse_wake(Some(StartError::Suspended));
    shut.sandbox.set_inbound(false);
    let private = stack.private(Server::echo());
    let garbled = stack.public(Server::canned("SSH-2.0-OpenSSH\r\n"));

    for (host, status, code, says) in [
        (DOMAIN, 404, "NOT_FOUND", "not a preview"),
        (&format!("1-d-00.{DOMAIN}"), 400, "BAD_REQUEST", "box ID"),
        (&private.host, 401, DENIED, "new link"),
        (&shut.host, 403, "FORBIDDEN", "inbound access"),
        (&private.sandbox.host(1), 404, DENIED, "not shared"),
        (&broken.host, 409, "BOX_UNAVAILABLE", "cannot start"),
        (&closed.host, 502, "BAD_GATEWAY", "Nothing is listening"),
        (&garbled.host, 502, "BAD_GATEWAY", "no valid HTTP"),
        (&stopped.host, 503, "BOX_STOPPED", "Start the box"),
        (&slow.host, 503, "BOX_STARTING", "reloads by itself"),
    ] {
        let request = |method| proxy.request(method, host, "/?boxlite-access-token=marked");
        let script = [("accept", "text/html"), ("sec-fetch-mode", "cors")];
        let (navigation, old_browser, head, fetch, form) = tokio::join!(
            request("GET").navigation(),
            request("GET").header("accept", "text/html"),
            request("HEAD").navigation(),
            request("GET").headers(&script),
            request("POST").navigation(),
        );
        let page = assert_page(&navigation, status);
        assert!(page.contains(says) && !page.contains("marked"), "{page}");
        let is_starting = code == "BOX_STARTING";
        assert_eq!(page.contains("http-equiv=\"refresh\""), is_starting);
        assert_eq!(navigation.header("retry-after"), is_starting.then_some("3"));
        assert_page(&old_browser, status);
        assert_eq!(assert_page(&head, status), "");
        fetch.assert_error(status, code);
        form.assert_error(status, code);
    }
}

#[tokio::test]
async fn a_guests_own_error_is_not_replaced() {
    let stack = Stack::start();
    let app = stack.public(Server::canned("HTTP/1.1 502 Bad Gateway\r\n\r\nmine"));
    let proxy = stack.proxy().start().await;
    let reply = proxy.get(&app, "/").navigation().await;
    assert_eq!(reply.assert_status(502).text(), "mine");
}
