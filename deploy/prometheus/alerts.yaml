# Alerts for keyway. Choose these wherever Prometheus scrapes /metrics: a stale source keeps
# answering, so nothing else will tell you that a registry is out of reach.
# Add the file under rule_files. It expects the scrape job to be called keyway.

groups:
  - name: keyway
    rules:
      - alert: KeywayDown
        expr: up{job="keyway"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: keyway on {{ $labels.instance }} cannot be scraped.

      - alert: KeywayNotReady
        expr: keyway_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A required source on {{ $labels.instance }} has no data, so its names get SERVFAIL.
          description: "`keyway status` gives the cause."

      - alert: KeywaySourceStale
        expr: keyway_source_age_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} serves {{ $labels.source }} as it was {{ $value | humanizeDuration }} ago."
          description: "`keyway status` gives the cause."

      - alert: KeywayPartStale
        expr: keyway_source_part_state{state="stale"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} serves old data for {{ $labels.part }} of {{ $labels.source }}."
          description: "`keyway status` gives the cause."

      - alert: KeywaySourcePartial
        expr: keyway_source_partial == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no data for a part of {{ $labels.source }}, so some names may get SERVFAIL."
          description: "`keyway status` names the part and the cause."

      - alert: KeywayServicesUnhealthy
        expr: keyway_services_unhealthy > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} services have no healthy instance, as {{ $labels.instance }} sees it."
          description: The page at /ui lists them, and `keyway history NAME` says since when and why.

      - alert: KeywayRestarting
        expr: changes(keyway_start_time_seconds[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: keyway on {{ $labels.instance }} keeps restarting. Its log says why.

      - alert: KeywayMixedVersions
        expr: count by (job) (count by (job, version) (keyway_build_info)) > 1
        for: 1d
        labels: {severity: info}
        annotations:
          summary: The keyways have had different versions for a day, so an upgrade may be unfinished.

      - alert: KeywayMassRemoval
        expr: increase(keyway_source_mass_removals_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.source }} lost most of its instances at once, as {{ $labels.instance }} sees it."
          description: Its registry may have come back empty. `keyway status` says whether they are held.

      - alert: KeywayProbesFailing
        expr: keyway_probe_instances_failing / keyway_probe_instances > 0.5
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach most of the instances that it probes, and may be cut off from them."

      - alert: KeywayProblem
        expr: keyway_problem == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a problem of its own: {{ $labels.topic }}, {{ $labels.subject }}."
          description: A reload has failed, the state cannot be saved, an upstream is down or a limit was lowered. /status says why.

      - alert: KeywayFailingQueries
        expr: >
          sum by (instance) (rate(keyway_dns_queries_total{code="SERVFAIL"}[5m]))
          / sum by (instance) (rate(keyway_dns_queries_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the queries to {{ $labels.instance }} get SERVFAIL."

      - alert: KeywayOverloaded
        expr: rate(keyway_dns_kernel_drops_total[5m]) + rate(keyway_dns_overloaded_total[5m]) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is losing queries."
          description: Raise dns.threads or net.core.rmem_max, or add replicas.

      - alert: KeywayForwardingLoop
        expr: increase(keyway_forward_loops_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: An upstream of {{ $labels.instance }} forwards back to it. The log names it.

      - alert: KeywayXdsRejections
        expr: increase(keyway_xds_rejections_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: An xDS client of {{ $labels.instance }} rejected an update. `keyway status` gives its reason.

      - alert: KeywaySkippingEntries
        expr: increase(keyway_source_skipped_total[15m]) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.source }} sends {{ $labels.instance }} malformed entries. The log names them."

      - alert: KeywaySourceWarnings
        expr: keyway_source_warnings > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} warnings about {{ $labels.source }}. `keyway status` lists them."
