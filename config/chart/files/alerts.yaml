# A plain Prometheus rule file. The chart puts its own name in job="meshhealth" and adds each alert's runbook.
# severity=critical pages, and severity=warning is a ticket.
# Gauges are combined with max, since two replicas can both be scraped as leader during a failover.
groups:
  - name: meshhealth.pages
    rules:
      - alert: MeshHealthNodeAtRisk
        expr: |
          max by (job, namespace) (
            meshhealth_findings{job="meshhealth", reason="HostNetworkInjected", severity="error"}
          ) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: A mesh Pod on the host's network can cut off its node.
          description: >-
            hostNetwork workloads in {{ $labels.namespace }} that would redirect their node's traffic: {{ $value }}.
            Do not give them a Service.

      - alert: MeshHealthCatalogWrong
        expr: max by (job, reason) (meshhealth_findings{job="meshhealth", reason="StaleNode", severity="error"}) > 0
        # Longer than Consul's leader and then the repair need, so that nobody is woken for what mends itself.
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Consul's discovery hands out addresses that are out of date.
          description: '{{ $labels.reason }} findings that no repair has cleared: {{ $value }}.'

      - alert: MeshHealthGhostInstances
        # A ghost is an error only if it is proved this cluster's and no check of it fails.
        expr: |
          max by (job, namespace) (meshhealth_findings{job="meshhealth", reason="GhostInstance", severity="error"}) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Consul sends traffic to Pods that are gone.
          description: 'Pods in {{ $labels.namespace }} that are gone, but healthy in the catalog: {{ $value }}.'

      - alert: MeshHealthPodsUnregistered
        expr: max by (job, namespace) (meshhealth_findings{job="meshhealth", reason="PodNotRegistered"}) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Mesh Pods are missing from Consul's catalog.
          description: >-
            {{ with $labels.namespace }}Workloads in {{ . }} with Pods that the mesh cannot reach: {{ $value }}.{{ else }}consul-k8s
            is not registering the Pods of many workloads.{{ end }}

      - alert: MeshHealthServiceLost
        expr: max by (job) (meshhealth_services_lost{job="meshhealth"}) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Running mesh Pods have lost their Service.
          description: 'Workloads that are out of the mesh until their Service is restored: {{ $value }}.'

      - alert: MeshHealthServicesVanishing
        # An exact count, where increase() would extrapolate. Only the leader counts, so the sum spans a failover.
        expr: |
          sum by (job) (
            last_over_time(meshhealth_services_deleted_total{job="meshhealth"}[10m])
            - min_over_time(meshhealth_services_deleted_total{job="meshhealth"}[10m])
          ) >= 10
        labels:
          severity: critical
        annotations:
          summary: Many Services were deleted at once.
          description: Something other than meshhealth deleted {{ $value }} Services in 10 minutes.

      - alert: MeshHealthBlind
        # What a standby can see is of no help, since only the leader reports.
        expr: |
          max by (job, source) (
            meshhealth_source_up{job="meshhealth"}
            unless on (instance) leader_election_master_status{job="meshhealth"} == 0
          ) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: meshhealth cannot read one of its sources.
          description: It cannot read {{ $labels.source }}, so the findings and repairs that need it have stopped.

      - alert: MeshHealthAbsent
        expr: |
          absent(meshhealth_source_up{job="meshhealth"})
          or max by (job) (leader_election_master_status{job="meshhealth"}) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica of meshhealth is at work.
          description: No replica of {{ $labels.job }} can be scraped, or none leads. Its other alerts cannot fire.

  # These name only what they leave out, so that a new reason or hold is covered as it is.
  - name: meshhealth.tickets
    rules:
      - alert: MeshHealthErrorFindings
        expr: |
          max by (job, namespace, reason) (
            meshhealth_findings{job="meshhealth", severity="error",
              reason!~"HostNetworkInjected|StaleNode|GhostInstance|PodNotRegistered"}
          ) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Part of the mesh is broken and needs a person.
          description: >-
            {{ $labels.reason }} errors{{ with $labels.namespace }} in {{ . }}{{ end }}: {{ $value }}.

      - alert: MeshHealthWarningFindings
        # A ghost that is only a warning gets no traffic, or may be another cluster's live Pod. The dashboard shows those.
        expr: |
          max by (job, namespace, reason) (
            meshhealth_findings{job="meshhealth", severity="warning", reason!="GhostInstance"}
          ) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Part of the mesh is set up in a way that may not be meant.
          description: >-
            {{ $labels.reason }} warnings{{ with $labels.namespace }} in {{ . }}{{ end }}: {{ $value }}.

      - alert: MeshHealthRepairHeld
        # Left out: a hold that passes, two that are settings, two that page, and one that a shared Consul has for ever.
        expr: |
          max by (job, reason, held) (
            meshhealth_findings_held{job="meshhealth",
              held!~"Settling|ObserveOnly|OptedOut|SourceUnknown|ServiceWasDeleted|OwnerUnproven"}
          ) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A repair is waiting for a person.
          description: 'Repairs of {{ $labels.reason }} that are held as {{ $labels.held }}: {{ $value }}.'

      - alert: MeshHealthRepairFailing
        # A failure is retried, so it must recur to outlast "for". An unverified repair is counted only once.
        expr: |
          sum by (job, repair, outcome) (
            increase(meshhealth_repairs_total{job="meshhealth", outcome="failed"}[5m])
            or increase(meshhealth_repairs_total{job="meshhealth", outcome="unverified"}[1h])
          ) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A repair keeps failing, or did not have its effect.
          description: The {{ $labels.repair }} repair has ended as {{ $labels.outcome }}.

      - alert: MeshHealthStatusUnreliable
        # Only a ticket, since the other alerts go by metrics and not by the status.
        expr: max by (job, cause) (meshhealth_status_fault{job="meshhealth"}) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The MeshHealth status may be out of date, incomplete or someone else's.
          description: 'The cause is: {{ $labels.cause }}. Go by the metrics until it is mended.'
