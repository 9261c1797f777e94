//! `BOX_API_COMMAND`.

use std::fs;

use serde_json::json;

use super::fixture::*;

/// Starts a grandchild that ignores SIGTERM, and adds its process ID to `pids`.
const SPAWN: &str = r#"(trap '' TERM; exec sleep 300) & echo $! >> "$FLEET/pids""#;

fn pids(fleet: &Fleet) -> Vec<String> {
    let text = fs::read_to_string(fleet.path("pids")).unwrap_or_default();
    text.lines().map(String::from).collect()
}

async fn assert_all_die(fleet: &Fleet) {
    assert!(!pids(fleet).is_empty());
    // A dead process has no command line, even before it is reaped.
    let command_line = |pid| fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    eventually(async || pids(fleet).into_iter().all(|p| command_line(p).is_empty())).await;
}

#[tokio::test]
async fn each_route_runs_its_verb_with_the_scoped_agent() {
    let fleet = Fleet::new();
    let proxy = fleet.proxy_running(ECHO_ARGS).start().await;
    let operator = pip().named("operator-pip");
    for (signer, target, words) in [
        (&operator, "fleet", "fleet"),
        (&operator, "threads", "thread-list --agent pip"),
        (&operator, "unread", "unread --agent pip"),
        (&operator, "dm/log", "dm-log 20 --agent pip"),
        (&boss(), "unread", "unread"),
        (&boss(), "dm/log?limit=100", "dm-log 100"),
        (&boss(), "dm/log?agent=646&limit=1", "dm-log 1 --agent 646"),
    ] {
        let reply = signer.get(&proxy, &format!("/api/box/{target}")).await;
        assert_eq!(reply.json()["args"], json!(words.split(' ').collect::<Vec<_>>()));
    }
}

#[tokio::test]
async fn json_passes_through_except_for_other_agents_fleet_rows() {
    let fleet = Fleet::new();
    let rows = r#"[{"node":"pip","id":12345678901234567890123},{"node":"opm"}]"#;
    let answer = format!(r#"{{"ok": true, "fleet": {rows}, "legacy": {rows}, "notes": ["é"]}}"#);
    fleet.write("answer", &answer);
    let proxy = fleet.proxy_running(r#"cat "$FLEET/answer""#).start().await;
    assert_eq!(pip().get(&proxy, UNREAD).await.text(), answer);
    assert_eq!(boss().get(&proxy, ROUTES[0]).await.text(), answer);

    let own = r#"[{"node":"pip","id":12345678901234567890123}]"#;
    let narrowed = format!(r#"{{"ok":true,"fleet":{own},"legacy":{own},"notes":["é"]}}"#);
    assert_eq!(pip().get(&proxy, ROUTES[0]).await.text(), narrowed);

    // An answer that cannot be narrowed is withheld.
    fleet.write("answer", r#"{"fleet": {"opm": {}}}"#);
    pip().get(&proxy, ROUTES[0]).await.refused(502);
}

#[tokio::test]
async fn a_failure_is_502_and_only_the_log_tells_why() {
    let fleet = Fleet::new();
    let proxy = fleet.proxy_running("").start().await;
    for script in [
        "echo '{}'; echo 'disk on fire' >&2; exit 3",
        "echo 'disk on fire'",
        "echo '{} {}'",
        r#"printf '"\377"'"#,
        "true",
        "kill -9 $$",
    ] {
        fleet.write("my backend", script);
        assert!(!pip().get(&proxy, UNREAD).await.refused(502).contains("fire"));
    }
    proxy.wait_for_output("3: disk on fire").await;

    let missing = fleet.proxy_with("BOX_API_COMMAND", "./no-such-program");
    pip().get(&missing.start().await, UNREAD).await.refused(502);
}

#[tokio::test]
async fn output_may_be_4_mib_and_a_flood_is_killed() {
    let fleet = Fleet::new();
    let proxy = fleet.proxy_running(r#"cat "$FLEET/answer""#).start().await;
    for (size, status) in [(4 << 20, 200), ((4 << 20) + 1, 502)] {
        fleet.write("answer", json!("x".repeat(size - 2)).to_string());
        assert_eq!(pip().get(&proxy, UNREAD).await.status, status);
    }
    for flood in ["yes", "yes >&2"] {
        fleet.write("my backend", format!("{SPAWN}; {flood}"));
        pip().get(&proxy, UNREAD).await.refused(502);
    }
    assert_all_die(&fleet).await;
}

#[tokio::test]
async fn a_hung_backend_is_504_and_its_whole_group_is_killed() {
    let fleet = Fleet::new();
    let proxy = fleet.proxy_running(&format!("{SPAWN}; wait")).start().await;
    pip().get(&proxy, UNREAD).await.refused(504);
    assert_all_die(&fleet).await;
}

#[tokio::test]
async fn a_child_left_behind_neither_holds_up_the_answer_nor_lives_on() {
    let fleet = Fleet::new();
    let launch = fleet.proxy_running(&format!("{SPAWN}; echo '{{}}'"));
    let proxy = launch.start().await;
    pip().get(&proxy, UNREAD).await.assert_status(200);
    assert_all_die(&fleet).await;
}

#[tokio::test]
async fn sixteen_run_at_once_and_the_rest_wait() {
    let fleet = Fleet::new();
    let script =
        r#"echo $$ >> "$FLEET/pids"; until [ -e "$FLEET/go" ]; do sleep 0.2; done; echo 1"#;
    let proxy = fleet.proxy_running(script).start().await;
    let calls: Vec<_> = (0..20).map(|_| pip().get(&proxy, UNREAD).spawn()).collect();
    eventually(async || pids(&fleet).len() >= 16).await;
    assert!(still_pending(eventually(async || pids(&fleet).len() > 16)).await);
    fleet.write("go", "");
    for call in calls {
        call.await.unwrap().assert_status(200);
    }
}

#[tokio::test]
async fn the_backend_gets_its_own_environment_but_none_of_the_proxys_secrets() {
    let fleet = Fleet::new();
    let secret = "marked-secret-marked-secret-marked-secret";
    let mut launch = fleet.proxy_running(r#"env > "$FLEET/env"; echo '{}'"#);
    for name in ["PROXY_API_KEY", "TUNNEL_COOKIE_KEY", "REDIS_PASSWORD"] {
        launch = launch.env(name, secret);
    }
    let dotenv = format!("OIDC_CLIENT_SECRET={secret}\nOTEL_EXPORTER_OTLP_HEADERS=a={secret}\n");
    let proxy = launch.file(".env", dotenv).start().await;
    pip().get(&proxy, UNREAD).await.assert_status(200);
    let environment = fs::read_to_string(fleet.path("env")).unwrap();
    assert!(environment.contains("HOME=") && !environment.contains(secret));
}
