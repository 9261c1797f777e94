# Prometheus rules. The chart puts the release's namespace in place of the word in capitals.
groups:
  - name: boxgate
    interval: 30s
    rules:
      - alert: BoxgateDown
        expr: absent(boxgate_connections{namespace="NAMESPACE"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Boxgate replica is being scraped.
      - alert: BoxgateApiKeyRefused
        expr: sum by (namespace) (rate(boxgate_api_key_refusals_total{namespace="NAMESPACE"}[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The control plane refuses Boxgate's API key. Check the Secret that spec.apiKey names.
      # A guest's own failures are its owner's business, and a wake may fail for reasons of billing.
      - alert: BoxgateHopFailing
        expr: >-
          sum by (namespace, hop) (rate(boxgate_hop_failures_total{namespace="NAMESPACE", hop!~"guest|wake"}[5m]))
          / sum by (namespace, hop) (rate(boxgate_hop_duration_seconds_count{namespace="NAMESPACE"}[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of calls to the {{ $labels.hop }} hop fail.
      - alert: BoxgateControlPlaneSlow
        expr: >-
          histogram_quantile(0.95, sum by (namespace, le)
          (rate(boxgate_hop_duration_seconds_bucket{namespace="NAMESPACE", hop="api"}[5m]))) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The control plane takes over 500 ms at the 95th percentile, and every request waits for it.
      - alert: BoxgateShedding
        expr: sum by (namespace, pod) (rate(boxgate_requests_total{namespace="NAMESPACE", outcome="overloaded"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Pod {{ $labels.pod }} refuses requests that are past one of its limits.
      - alert: BoxgateConnectionsNearLimit
        expr: boxgate_connections{namespace="NAMESPACE"} / boxgate_connections_limit{namespace="NAMESPACE"} > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Pod {{ $labels.pod }} holds over 80% of the connections it may. Add replicas.
      - alert: BoxgateBoxApiFailing
        expr: sum by (namespace) (rate(boxgate_box_api_requests_total{namespace="NAMESPACE", status=~"5.."}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Signed lookups fail. Check Redis and the backend.
      - alert: BoxgateSettingsRejected
        expr: boxgate_config_problems{namespace="NAMESPACE"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Pod {{ $labels.pod }} cannot use its newest settings. Its log says why.
      - alert: BoxgateControllerDown
        expr: absent(boxgate_controller_ready{namespace="NAMESPACE"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No controller reports on a PreviewProxyConfig. Previews work, but a removed signer would stay.
      - alert: BoxgateConfigNotReady
        expr: boxgate_controller_ready{namespace="NAMESPACE"} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: See kubectl describe previewproxyconfig {{ $labels.config }}.
      - alert: BoxgateRotationBlocked
        expr: boxgate_controller_rotation_blocked{namespace="NAMESPACE"} == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A Pod holds up the key rotation. The conditions of {{ $labels.config }} name it.
