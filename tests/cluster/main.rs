//! The chart and the controller, tested with the real Helm and on a real node. See `run`.

#![cfg(test)]

mod needs_cluster;
mod needs_helm;
mod support;

use support::shell::{ROOT, run};

#[tokio::test]
async fn the_chart_holds_the_generated_definition() {
    let generated = run(&[env!("CARGO_BIN_EXE_boxgate-controller"), "crd"], "").await.unwrap();
    let path = "charts/boxgate/crds/previewproxyconfig.yaml";
    let committed = std::fs::read_to_string(format!("{ROOT}/{path}")).unwrap();
    assert!(generated == committed, "run: boxgate-controller crd > {path}");
}
