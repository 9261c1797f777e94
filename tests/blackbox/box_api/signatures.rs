//! Which requests count as signed.

use std::fs;

use super::fixture::*;

#[tokio::test]
async fn a_signed_lookup_is_served_uncached_and_without_cors() {
    let fleet = Fleet::new();
    let proxy = fleet.proxy().start().await;
    let request = pip().get(&proxy, UNREAD);
    let reply = request.header("origin", "https://elsewhere.test").await;
    assert_eq!(reply.rows("nodes"), [1]);
    assert_eq!(reply.header("content-type"), Some("application/json"));
    assert_eq!(reply.header("cache-control"), Some("no-store"));
    assert_eq!(reply.header("access-control-allow-origin"), None);
}

#[tokio::test]
async fn the_signature_covers_the_path_and_the_raw_sorted_query() {
    let fleet = Fleet::new();
    let proxy = fleet.proxy().start().await;
    let sent_as = |target: &str| {
        let mut signed = pip().sign("/api/box/dm/log?agent=p%69p&limit=1");
        signed.target = target.into();
        signed.to(&proxy)
    };
    let reordered = sent_as("/api/box/dm/log?limit=1&agent=p%69p").await;
    assert_eq!(reordered.rows("entries"), [2]);
    for altered in [
        "/api/box/dm/log?agent=pip&limit=1",
        "/api/box/dm/log?agent=p%69p&limit=2",
        "/api/box/dm/log?agent=p%69p",
        "/api/box/unread?agent=p%69p&limit=1",
    ] {
        sent_as(altered).await.refused(401);
    }
    let unsorted = pip().get(&proxy, "/api/box/dm/log?limit=1&agent=pip");
    unsorted.await.refused(401);
}

#[tokio::test]
async fn an_unknown_identity_and_a_bad_signature_get_the_same_answer() {
    let fleet = Fleet::new();
    let proxy = fleet.proxy().start().await;
    let mut other_namespace = pip();
    other_namespace.namespace = Some("exec-constrained");
    let expected = Signer::new("stranger").get(&proxy, UNREAD).await;
    expected.refused(401);
    for signed in [
        pip().named("stranger").sign(UNREAD),
        pip().named("opm").sign(UNREAD),
        pip().named("Pip").sign(UNREAD),
        Signer::new("stranger").named("pip").sign(UNREAD),
        other_namespace.sign(UNREAD),
        pip().sign(UNREAD).with("x-box-nonce", &fresh_nonce()),
        (pip().sign(UNREAD)).with("x-box-timestamp", &(now() - 99).to_string()),
        pip().sign(UNREAD).with("x-box-signature", "not base64"),
        pip().sign(UNREAD).with("x-box-signature", ""),
    ] {
        assert_eq!(signed.to(&proxy).await.body, expected.body);
    }
}

#[tokio::test]
async fn the_timestamp_must_be_within_five_minutes() {
    let fleet = Fleet::new();
    let proxy = fleet.proxy().start().await;
    for skew in [-290, 300] {
        let reply = pip().at(now() + skew).get(&proxy, UNREAD).await;
        reply.assert_status(200);
    }
    for timestamp in [now() - 301, now() + 310, now() * 1000, 0, i64::MAX] {
        let reply = pip().at(timestamp).get(&proxy, UNREAD).await;
        assert!(reply.refused(401).contains("stale"));
    }
    let (signed, fraction) = (format!("+{}", now()), format!("{}.0", now()));
    for text in ["", "soon", "-1", &"9".repeat(40), &signed, &fraction] {
        let reply = pip().at(text).get(&proxy, UNREAD).await;
        assert!(reply.refused(401).contains("X-Box-Timestamp"));
    }
}

#[tokio::test]
async fn a_nonce_is_16_to_128_hex_digits() {
    let fleet = Fleet::new();
    let proxy = fleet.proxy().start().await;
    for (digit, length, status) in [
        ("a", 15, 401),
        ("a", 16, 200),
        ("F", 17, 200),
        ("a", 128, 200),
        ("a", 129, 401),
        ("g", 32, 401),
    ] {
        let mut signer = pip();
        signer.nonce = Some(digit.repeat(length));
        signer.get(&proxy, UNREAD).await.assert_status(status);
    }
}

#[tokio::test]
async fn each_header_must_come_exactly_once() {
    let fleet = Fleet::new();
    let proxy = fleet.proxy().start().await;
    for index in 0..4 {
        let (mut missing, mut repeated) = (pip().sign(UNREAD), pip().sign(UNREAD));
        let (name, _) = missing.headers.remove(index);
        repeated.headers.push(repeated.headers[index].clone());
        for signed in [missing, repeated] {
            let error = signed.to(&proxy).await.refused(401);
            assert!(error.to_lowercase().contains(name), "{error}");
        }
    }
}

#[tokio::test]
async fn faults_are_met_in_the_order_405_401_400_403() {
    let fleet = Fleet::new();
    let proxy = fleet.proxy().start().await;
    let target = "/api/box/dm/log?agent=opm&limit=0";
    for method in ["POST", "PUT", "DELETE", "OPTIONS"] {
        let reply = proxy.request(method, DOMAIN, target).await;
        reply.refused(405);
        assert_eq!(reply.header("allow"), Some("GET"));
    }
    let head = proxy.request("HEAD", DOMAIN, target).await;
    head.assert_status(405);
    proxy.get(DOMAIN, target).await.refused(401);
    pip().get(&proxy, target).await.refused(400);
    let reply = pip().get(&proxy, "/api/box/dm/log?agent=opm").await;
    reply.refused(403);
    pip().get(&proxy, "/api/box/dm/send").await.refused(404);
}

#[tokio::test]
async fn the_signers_file_is_reloaded_and_fails_closed() {
    let fleet = Fleet::new();
    let proxy = fleet.proxy().env("ADMIN_PORT", "0").start().await;
    let muse = Signer::new("muse");
    let gets = async |signer: &Signer, status: u16| {
        eventually(async || signer.get(&proxy, UNREAD).await.status == status).await;
    };
    muse.get(&proxy, UNREAD).await.refused(401);

    let lines = muse.line("muse") + "a secret pasted by mistake\n";
    let as_windows_saves_it = format!("\u{feff}{lines}").replace('\n', "\r\n");
    fleet.write("next", &as_windows_saves_it);
    fs::rename(fleet.path("next"), fleet.path("signers")).unwrap();
    gets(&muse, 200).await;
    pip().get(&proxy, UNREAD).await.refused(401);
    proxy.wait_for_output("skipped line 2").await;
    assert!(!proxy.stderr().contains("pasted"));
    assert!(problems(&proxy).await.is_empty());

    fs::remove_file(fleet.path("signers")).unwrap();
    gets(&muse, 401).await;
    assert!(problems(&proxy).await[0].contains("BOX_API_ALLOWED_SIGNERS"));
    fleet.write("signers", pip().line("pip"));
    gets(&pip(), 200).await;
    fleet.write("signers", "");
    gets(&pip(), 401).await;
}

#[tokio::test]
async fn on_a_preview_host_the_same_paths_belong_to_the_guest() {
    let fleet = Fleet::new();
    let app = fleet.stack.public(Server::echo());
    let proxy = fleet.proxy().start().await;
    for path in [UNREAD, "/exec", "/ops", "/box"] {
        assert_eq!(proxy.get(&app, path).await.assert_status(200).text(), "");
    }
    assert_eq!(app.guest.seen().len(), 4);
}
