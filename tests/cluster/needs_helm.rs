//! What the chart renders, and what it refuses to.

use rstest::rstest;
use serde_json::{Value, json};

use crate::support::shell::{line, try_line};

const BOXLITE: &str =
    "--set boxlite.apiUrl=https://api.example.com/api,boxlite.existingSecret=boxlite";
const AUTOPILOT: &str = "-f charts/boxgate/values-gke-autopilot.yaml";
const GATEWAY: &str = "-f examples/values/gke-gateway.yaml";

async fn try_render(flags: &str) -> Result<Vec<Value>, String> {
    let yaml = try_line(&format!("helm template boxgate charts/boxgate {flags}"), "").await?;
    Ok(serde_saphyr::from_multiple(&yaml).unwrap())
}

async fn render(flags: &str) -> Vec<Value> {
    try_render(flags).await.unwrap()
}

fn spec<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found =
        objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
    &found.unwrap_or_else(|| panic!("no {kind} {name}"))["spec"]
}

fn setting<'a>(objects: &'a [Value], name: &str) -> &'a str {
    let env = &spec(objects, "Deployment", "boxgate")["template"]["spec"]["containers"][0]["env"];
    let variable = env.as_array().unwrap().iter().find(|variable| variable["name"] == name);
    variable.map_or("", |variable| variable["value"].as_str().unwrap())
}

/// In millicores or MiB.
fn amount(quantity: &Value) -> u64 {
    let text = quantity.as_str().unwrap();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap());
    let scale = match unit {
        "m" | "Mi" => 1,
        "Gi" => 1024,
        _ => panic!("unexpected unit in {text}"),
    };
    number.parse::<u64>().unwrap() * scale
}

#[rstest]
#[case("boxlite.apiUrl=", "set boxlite.apiUrl")]
#[case("boxlite.apiUrl=api.example.com", "apiUrl")]
#[case("boxlite.existingSecret=", "set boxlite.existingSecret")]
#[case("replica=3", "replica")]
#[case("replicas=0", "replicas")]
#[case("demo.enabled=true", "brings its own control plane")]
#[case("demo.enabled=true,service.type=NodePort", "inside the cluster")]
#[case("demo.enabled=true,gateway.enabled=true", "inside the cluster")]
#[case("boxApi.enabled=true", "exactly one backend")]
#[case("boxApi.enabled=true,boxApi.command=a,boxApi.dataConfigMap=b", "exactly one backend")]
#[case("boxApi.command=a", "boxApi.enabled is not")]
#[case("redis.tls=true", "set redis.host")]
#[case("redis.host=redis,redis.caSecret=ca", "needs redis.tls")]
#[case("tls.existingSecret=wildcard", "need domain")]
#[case("gateway.enabled=true", "needs trustedProxies")]
#[case("service.proxyProtocol=true", "needs trustedProxies")]
#[case("autoscaling.enabled=true,autoscaling.maxReplicas=1", "below replicas")]
#[case("autopilot=true,shutdown.drainSeconds=3600", "590 at most")]
#[case("metrics.podMonitor=true", "keeps the scraper out")]
#[case("extraEnv[0].name=STATE_DIR,extraEnv[0].value=/tmp", "repeats STATE_DIR")]
#[tokio::test]
#[ignore = "needs helm"]
async fn impossible_values_fail_to_render(#[case] values: &str, #[case] message: &str) {
    let refusal = try_render(&format!("{BOXLITE} --set {values}")).await.unwrap_err();
    assert!(refusal.contains(message), "{refusal}");
}

#[tokio::test]
#[ignore = "needs helm"]
async fn by_default_nothing_is_exposed_and_the_chart_owns_one_field() {
    line(&format!("helm lint --strict charts/boxgate {BOXLITE}"), "").await;
    let objects = render(BOXLITE).await;
    let service = spec(&objects, "Service", "boxgate");
    assert_eq!(service["type"], "ClusterIP");
    assert_eq!(service["ports"], json!([{"name": "proxy", "port": 80, "targetPort": "proxy"}]));
    let controller =
        json!({"app.kubernetes.io/name": "boxgate", "app.kubernetes.io/component": "controller"});
    assert_eq!(
        spec(&objects, "NetworkPolicy", "boxgate")["ingress"][1],
        json!({"ports": [{"port": 9090}], "from": [{"podSelector": {"matchLabels": controller}}]})
    );
    assert_eq!(
        spec(&objects, "PreviewProxyConfig", "boxgate"),
        &json!({"apiKey": {"secretKeyRef": {"name": "boxlite", "key": "api-key"}}})
    );

    let without = render(&format!("{BOXLITE} --set config.create=false")).await;
    assert_eq!(without.len(), objects.len() - 1);
    assert!(without.iter().all(|object| object["kind"] != "PreviewProxyConfig"));
}

#[rstest]
#[case::gateway(GATEWAY)]
#[case::layer4("-f examples/values/layer4.yaml")]
#[case::demo("--set demo.enabled=true,boxApi.enabled=true,boxApi.dataConfigMap=data")]
#[tokio::test]
#[ignore = "needs helm"]
async fn every_pod_keeps_the_rules_of_autopilot(#[case] flags: &str) {
    let objects = render(&format!("{AUTOPILOT} {flags}")).await;
    let pods = objects
        .iter()
        .map(|object| if object["kind"] == "Pod" { object } else { &object["spec"]["template"] });
    let pods: Vec<_> = pods.map(|pod| &pod["spec"]).filter(|pod| pod.is_object()).collect();
    assert!(pods.len() >= 3);
    for pod in pods {
        let [container] = &pod["containers"].as_array().unwrap()[..] else { panic!("{pod}") };
        let (requests, limits) =
            (&container["resources"]["requests"], &container["resources"]["limits"]);
        let (cpu, memory) = (amount(&requests["cpu"]), amount(&requests["memory"]));
        assert!(cpu >= 50 && memory >= 52, "{requests}");
        assert!(
            (1024 * cpu..=6656 * cpu).contains(&(1000 * memory)),
            "not 1 to 6.5 GiB a core: {requests}"
        );
        assert!((10..=10_240).contains(&amount(&requests["ephemeral-storage"])));
        assert_eq!(requests["ephemeral-storage"], limits["ephemeral-storage"]);
        assert!(pod["terminationGracePeriodSeconds"].as_u64() <= Some(600));

        assert_eq!(pod["securityContext"]["runAsNonRoot"], true);
        assert_eq!(pod["securityContext"]["seccompProfile"]["type"], "RuntimeDefault");
        assert_eq!(
            container["securityContext"],
            json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}})
        );
        for refused in [
            "hostNetwork",
            "hostPID",
            "hostIPC",
            "hostPort",
            "hostPath",
            "sysctls",
            "podAntiAffinity",
        ] {
            assert!(!pod.to_string().contains(refused), "{refused}");
        }
    }
}

#[tokio::test]
#[ignore = "needs helm"]
async fn behind_a_google_gateway_a_pod_outlives_the_drain() {
    let objects = render(&format!("{AUTOPILOT} {GATEWAY}")).await;
    let [delay, drain] = ["SHUTDOWN_DELAY_SEC", "SHUTDOWN_TIMEOUT_SEC"]
        .map(|name| setting(&objects, name).parse::<u64>().unwrap());
    let grace = &spec(&objects, "Deployment", "boxgate")["template"]["spec"]["terminationGracePeriodSeconds"];
    assert!(delay >= 120 && grace.as_u64() > Some(delay + drain));
    assert_eq!(
        spec(&objects, "GCPBackendPolicy", "boxgate")["default"],
        json!({"timeoutSec": 86_400, "connectionDraining": {"drainingTimeoutSec": 60}})
    );
    let check =
        &spec(&objects, "HealthCheckPolicy", "boxgate")["default"]["config"]["httpHealthCheck"];
    assert_eq!(check["requestPath"], "/health");
    assert_eq!(
        setting(&objects, "TRUSTED_PROXIES"),
        "203.0.113.10/32,130.211.0.0/22,35.191.0.0/16"
    );
    assert_eq!(setting(&objects, "REDIS_TLS_CA_FILE"), "/etc/boxgate/redis/ca.crt");
    assert!(objects.iter().all(|object| object["kind"] != "StatefulSet"));
    assert_eq!(spec(&objects, "PodMonitoring", "boxgate-metrics")["endpoints"][0]["port"], "admin");
    assert!(spec(&objects, "NetworkPolicy", "boxgate").to_string().contains("gke-gmp-system"));
}

#[tokio::test]
#[ignore = "needs helm"]
async fn prometheus_reads_the_alerts_and_the_dashboard() {
    let monitoring = "--set metrics.podMonitor=true,metrics.alerts=true,metrics.dashboard=true,metrics.collectorNamespace=m";
    let objects = render(&format!("-n previews {BOXLITE} {monitoring}")).await;
    let alerts = spec(&objects, "PrometheusRule", "boxgate-metrics").to_string();
    assert!(alerts.contains(r#"namespace=\"previews\""#));

    let dashboard =
        objects.iter().find_map(|object| object["data"]["boxgate.json"].as_str()).unwrap();
    let dashboard: Value =
        serde_json::from_str(&dashboard.replace("$__rate_interval", "5m")).unwrap();
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap());
    let queries: Vec<_> = targets
        .enumerate()
        .map(|(n, target)| json!({"record": format!("q{n}"), "expr": target["expr"]}))
        .collect();
    let queries = json!({"groups": [{"name": "dashboard", "rules": queries}]}).to_string();

    let file = tempfile::NamedTempFile::new().unwrap();
    for rules in [alerts, queries] {
        std::fs::write(&file, rules).unwrap();
        line(&format!("promtool check rules {}", file.path().display()), "").await;
    }
    line("promtool test rules tests/cluster/alerts.yaml", "").await;
}
