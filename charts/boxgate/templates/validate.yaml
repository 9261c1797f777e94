{{- /* Combinations that cannot work. The schema checks each value alone. */ -}}
{{- $v := .Values -}}
{{- $backends := compact (list $v.boxApi.upstream $v.boxApi.command $v.boxApi.dataConfigMap) -}}
{{- $exposed := or (ne $v.service.type "ClusterIP") $v.service.annotations $v.gateway.enabled -}}
{{- $faults := dict
  "set boxlite.apiUrl, or try Boxgate with demo.enabled=true"
    (not (or $v.demo.enabled $v.boxlite.apiUrl))
  "set boxlite.existingSecret to a Secret that holds the API key under api-key"
    (and $v.config.create (not $v.demo.enabled) (not $v.boxlite.existingSecret))
  "demo.enabled brings its own control plane: unset boxlite.apiUrl and boxlite.existingSecret"
    (and $v.demo.enabled (or $v.boxlite.apiUrl $v.boxlite.existingSecret))
  "demo.enabled must stay inside the cluster: no gateway, service.annotations or other service.type"
    (and $v.demo.enabled $exposed)
  "boxApi.enabled needs exactly one backend: boxApi.upstream, boxApi.command or boxApi.dataConfigMap"
    (and $v.boxApi.enabled (ne (len $backends) 1))
  "a boxApi backend is set, but boxApi.enabled is not"
    (and $backends (not $v.boxApi.enabled))
  "redis.port, redis.username, redis.tls and redis.caSecret describe your own server: set redis.host"
    (and (not $v.redis.host) (or (ne (int $v.redis.port) 6379) $v.redis.username $v.redis.tls $v.redis.caSecret))
  "redis.existingSecret needs redis.host or boxApi.enabled"
    (and $v.redis.existingSecret (not $v.redis.host) (not $v.boxApi.enabled))
  "redis.caSecret needs redis.tls=true"
    (and $v.redis.caSecret (not $v.redis.tls))
  "tls.existingSecret and gateway.enabled need domain, and protocol=https"
    (and (or $v.tls.existingSecret $v.gateway.enabled) (or (not $v.domain) (ne $v.protocol "https")))
  "gateway.enabled needs gateway.className"
    (and $v.gateway.enabled (not $v.gateway.className))
  "gateway.enabled needs exactly one of tls.existingSecret and gateway.certificateMap"
    (and $v.gateway.enabled (eq (empty $v.tls.existingSecret) (empty $v.gateway.certificateMap)))
  "gateway.enabled needs trustedProxies, or every client would have the load balancer's address"
    (and $v.gateway.enabled (not $v.trustedProxies))
  "gateway.enabled needs service.type=ClusterIP and no service.proxyProtocol: the Service speaks plain HTTP to the Gateway"
    (and $v.gateway.enabled (or (ne $v.service.type "ClusterIP") $v.service.proxyProtocol))
  "service.proxyProtocol needs trustedProxies"
    (and $v.service.proxyProtocol (not $v.trustedProxies))
  "autoscaling.maxReplicas is below replicas"
    (and $v.autoscaling.enabled (lt (int $v.autoscaling.maxReplicas) (int $v.replicas)))
  "autoscaling.enabled needs resources.requests.cpu"
    (and $v.autoscaling.enabled (not (dig "resources" "requests" "cpu" "" $v.AsMap)))
  "shutdown.delaySeconds and shutdown.drainSeconds may add up to 590 at most on Autopilot"
    (and $v.autopilot (gt (int (include "boxgate.gracePeriod" .)) 600))
  "metrics.alerts needs metrics.podMonitor or metrics.podMonitoring"
    (and $v.metrics.alerts (not $v.metrics.podMonitor) (not $v.metrics.podMonitoring))
  "set metrics.collectorNamespace, or the NetworkPolicy keeps the scraper out"
    (and $v.networkPolicy.enabled (or $v.metrics.podMonitor $v.metrics.podMonitoring) (not $v.metrics.collectorNamespace))
-}}
{{- $settings := include "boxgate.settings" . | fromYaml -}}
{{- range $v.extraEnv -}}
  {{- $_ := set $faults (printf "extraEnv repeats %s, which the chart sets from its own values" .name) (get $settings .name) -}}
{{- end -}}
{{- $found := list -}}
{{- range $message, $applies := $faults -}}
  {{- if $applies }}{{ $found = append $found $message }}{{ end -}}
{{- end -}}
{{- if $found }}{{ fail (printf "\n- %s" (join "\n- " $found)) }}{{ end -}}
