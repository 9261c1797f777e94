//! Signing from a shell: by hand, and with the client that the server hands out.

use serde_json::{Value, json};

use super::super::named_ops::with_declared_ops;
use super::*;

const ENROL: &str = r#"ssh-keygen -q -t ed25519 -N '' -f 'my key'
    echo "operator-646,boss $(cat 'my key.pub')" > signers"#;

#[tokio::test]
#[ignore = "needs ssh-keygen and curl"]
async fn the_documented_recipe_gets_the_signers_own_slice() {
    let fleet = Fleet::new();
    output_of(&fleet, ENROL).await;
    let proxy = fleet.proxy().start().await;
    let manual = include_str!("../../../../docs/box-api.md");
    let recipe = manual.split("```").find(|block| block.contains("-Y sign"));
    let recipe = recipe.unwrap().strip_prefix("sh").unwrap();
    let url = proxy.url(DOMAIN, "");
    let settings = format!("BOX_URL={url} BOX_IDENTITY=operator-646 BOX_KEY='my key'");
    let answer_for = async |agent| {
        let script = settings.clone() + &recipe.replace("agent=pip", agent);
        serde_json::from_str::<Value>(&output_of(&fleet, &script).await).unwrap()
    };
    let own = json!([{"n": 2, "agent": "pip", "to": "646"}, {"n": 3, "agent": "opm", "to": "646"}]);
    assert_eq!(answer_for("agent=646").await["entries"], own);
    assert_eq!(answer_for("agent=opm").await["code"], "FORBIDDEN");
}

#[tokio::test]
#[ignore = "needs ssh-keygen and curl"]
async fn the_served_client_runs_each_of_its_commands() {
    let fleet = Fleet::new();
    output_of(&fleet, ENROL).await;
    let proxy = with_declared_ops(fleet.proxy_running(ECHO_ARGS)).await;
    let url = proxy.url(DOMAIN, "/");
    output_of(&fleet, &format!("curl -fsS {url}box -o box; chmod +x box")).await;
    let run = |identity: &str, words: &str| {
        format!("BOX_URL={url} BOX_IDENTITY={identity} BOX_KEY='my key' ./box {words}")
    };
    for (identity, command, backend) in [
        ("operator-646", "fleet", "fleet"),
        ("operator-646", "threads", "thread-list --agent 646"),
        ("operator-646", "unread", "unread --agent 646"),
        ("operator-646", "dm log", "dm-log 20 --agent 646"),
        ("boss", "unread", "unread"),
        ("boss", "unread pip", "unread --agent pip"),
        ("boss", "threads --agent=pip", "thread-list --agent pip"),
        ("boss", "dm log 5", "dm-log 5"),
        ("boss", "dm log 5 --agent opm", "dm-log 5 --agent opm"),
        ("boss", "dm log --agent opm 7", "dm-log 7 --agent opm"),
        ("boss", "op health.check", "fleet"),
        ("boss", r#"op thread.view '{"thread": "t"}'"#, "thread-view t --limit 10"),
    ] {
        let answer = output_of(&fleet, &run(identity, command)).await;
        let answer: Value = serde_json::from_str(&answer).unwrap();
        assert_eq!(answer["args"], json!(backend.split(' ').collect::<Vec<_>>()));
    }
    assert!(output_of(&fleet, &run("''", "ops")).await.contains("dm.log"));

    for (identity, command, code, message) in [
        ("operator-646", "unread opm", 1, "HTTP 403"),
        ("stranger", "unread", 1, "HTTP 401"),
        ("boss", "dm log 101", 1, "limit"),
        ("boss", "unread 'pip&x=1'", 2, "not a valid agent"),
        ("boss", "dm log --agent", 2, "needs a name"),
        ("boss", "dm send", 2, "usage"),
        ("''", "unread", 2, "BOX_IDENTITY"),
    ] {
        let output = shell(&fleet, &run(identity, command)).await;
        assert_eq!(output.status.code(), Some(code), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(message));
    }
}

#[tokio::test]
#[ignore = "needs ssh-keygen and curl"]
async fn the_lookups_that_dev_prints_work_when_pasted() {
    let (fleet, dev) = (Fleet::new(), Program::boxgate().args(["dev"]).spawn());
    dev.wait_for_output("Ctrl-C").await;
    let banner = dev.stdout();
    let is_command = |line: &&str| line.trim_start().starts_with("curl ");
    let commands: Vec<_> = banner.lines().filter(is_command).collect();
    assert_eq!(commands.len(), 2, "{banner}");
    for command in commands {
        let answer: Value = serde_json::from_str(&output_of(&fleet, command).await).unwrap();
        assert_eq!(answer["ok"], true);
        assert!(answer.to_string().contains("\"pip\""), "{answer}");
    }
    assert!(!dev.path(".local").exists());
}
