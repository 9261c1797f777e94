# For `promtool test rules`: a failing runner pages, and failing guests do not.
rule_files: [../../charts/boxgate/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'boxgate_hop_failures_total{namespace="NAMESPACE", hop="runner"}', values: 0+10x20}
      - {series: 'boxgate_hop_failures_total{namespace="NAMESPACE", hop="guest"}', values: 0+90x20}
      - {series: 'boxgate_hop_failures_total{namespace="NAMESPACE", hop="api"}', values: 0+1x20}
      - {series: 'boxgate_hop_duration_seconds_count{namespace="NAMESPACE", hop="runner"}', values: 0+100x20}
      - {series: 'boxgate_hop_duration_seconds_count{namespace="NAMESPACE", hop="guest"}', values: 0+100x20}
      - {series: 'boxgate_hop_duration_seconds_count{namespace="NAMESPACE", hop="api"}', values: 0+100x20}
    alert_rule_test:
      - alertname: BoxgateHopFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: NAMESPACE, hop: runner}
            exp_annotations: {summary: Over 5% of calls to the runner hop fail.}
