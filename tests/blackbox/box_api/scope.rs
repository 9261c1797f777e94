//! Whose slice a signer reads, and which parameters are valid.

use serde_json::json;

use super::fixture::*;

type Rows = &'static [u64];

/// Each route with its op, its list, and the rows that are `pip`'s and `opm`'s.
const LOOKUPS: [(&str, &str, &str, Rows, Rows); 4] = [
    (ROUTES[0], "health.check", "fleet", &[1], &[2]),
    (ROUTES[1], "thread.list", "threads", &[1], &[2]),
    (ROUTES[2], "fleet.unread", "nodes", &[1], &[2]),
    (ROUTES[3], "dm.log", "entries", &[1, 2], &[1, 3]),
];

#[tokio::test]
async fn an_agent_reads_its_own_slice_and_no_other() {
    let fleet = Fleet::new();
    let proxy = fleet.proxy().start().await;
    for (route, op, list, own, _) in LOOKUPS {
        for signer in [pip(), pip().named("operator-pip")] {
            for request in [
                signer.get(&proxy, route),
                signer.get(&proxy, &format!("{route}?agent=pip")),
                signer.exec(&proxy, op, &json!({})),
            ] {
                assert_eq!(request.await.rows(list), own, "{route}");
            }
            for other in ["opm", "PIP", "operator-pip"] {
                let rest = signer.get(&proxy, &format!("{route}?agent={other}"));
                rest.await.refused(403);
            }
            let named = signer.exec(&proxy, op, &json!({"agent": "opm"}));
            named.await.refused(403);
        }
    }
}

#[tokio::test]
async fn a_fleet_reader_sees_everything() {
    let fleet = Fleet::new();
    let proxy = fleet.proxy().env("BOX_API_AGENTS", "pip,opm").start().await;
    for (route, op, list, _, opms) in LOOKUPS {
        let one = boss().get(&proxy, &format!("{route}?agent=opm")).await;
        assert_eq!(one.rows(list), opms);
        let whole = boss().get(&proxy, route).await;
        assert_eq!(whole.body, boss().exec(&proxy, op, &json!({})).await.body);
        if list == "threads" {
            assert!(whole.refused(400).contains("agent"));
        } else {
            assert_eq!(whole.rows(list).len(), opms.len() + 1);
        }
    }
    // The right belongs to the identity as listed, not to its other spelling.
    let alias = boss().named("operator-boss");
    alias.get(&proxy, UNREAD).await.refused(403);
}

#[tokio::test]
async fn an_identity_outside_the_agents_is_forbidden() {
    let fleet = Fleet::new();
    let proxy = fleet.proxy().env("BOX_API_AGENTS", "muse, opm").start().await;
    pip().get(&proxy, UNREAD).await.refused(403);
    let opm = Signer::new("opm").named("operator-opm");
    assert_eq!(opm.get(&proxy, UNREAD).await.rows("nodes"), [2]);
}

#[tokio::test]
async fn a_wildcard_line_cannot_turn_an_identity_into_an_option() {
    let fleet = Fleet::new();
    fleet.write("signers", pip().line("*"));
    let proxy = fleet.proxy_running(ECHO_ARGS).start().await;
    let long = "a".repeat(65);
    for identity in ["--agent", "a b", "operator-", "operator--x", "é", &long] {
        pip().named(identity).get(&proxy, UNREAD).await.refused(403);
    }
    let reply = pip().named(&long[1..]).get(&proxy, UNREAD).await;
    reply.assert_status(200);
}

#[tokio::test]
async fn a_bad_parameter_is_named() {
    let fleet = Fleet::new();
    let proxy = fleet.proxy().start().await;
    let limits = ["0", "101", "-1", "%2B5", "1.0", "", "x", "99999999999999999999"];
    let agents = ["", "--help", "a%20b", "a%00", "%ff", "a;b", "_a", "pip%0a"];
    let cases = (limits.map(|limit| ("limit", format!("dm/log?limit={limit}"))))
        .into_iter()
        .chain(agents.map(|agent| ("agent", format!("unread?agent={agent}"))))
        .chain([
            ("limit", "unread?limit=5".into()),
            ("limit", "dm/log?limit=5&limit=5".into()),
            ("agent", "fleet?%61gent=pip&agent=pip".into()),
            ("verbose", "fleet?verbose".into()),
        ]);
    for (name, target) in cases {
        let reply = boss().get(&proxy, &format!("/api/box/{target}")).await;
        assert!(reply.refused(400).contains(name), "{target}: {reply:?}");
    }
}
