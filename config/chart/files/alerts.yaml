# A plain Prometheus rule file. The chart puts its own name in job="meshhealth" and adds each alert's runbook.
# `npm run generate` writes the reasons that each alert counts, from the definitions of the checks.
# severity=critical pages, and severity=warning is a ticket. audience=team is for whoever owns the alert's namespace,
# and never pages the platform: the same alert without a namespace says that the fault is wider than one team.
# Gauges are combined with max, since two replicas can both be scraped as leader during a failover.
groups:
  - name: meshhealth.pages
    rules:
      - alert: MeshHealthComponentFailing
        # Where an outage has a page of its own, that one is enough. Its findings still name the component first.
        expr: |
          max by (job, namespace) (
            meshhealth_findings{job="meshhealth", reason="ComponentFailing", severity="error"}
          ) > 0
          unless on (job)
          meshhealth_findings{job="meshhealth", reason=~"ConsulNoLeader|InjectorDown", severity="error"}
        for: 2m
        labels:
          severity: critical
          audience: platform
        annotations:
          summary: A part of Consul's own release does not run.
          description: 'Workloads or Jobs in {{ $labels.namespace }} that are down, or stuck in a rollout: {{ $value }}.'

      - alert: MeshHealthConsulNoLeader
        expr: max by (job) (meshhealth_findings{job="meshhealth", reason="ConsulNoLeader", severity="error"}) > 0
        for: 1m
        labels:
          severity: critical
          audience: platform
        annotations:
          summary: Consul's servers have no leader.
          description: Nothing can register or log in, so no new mesh Pod can start.

      - alert: MeshHealthCertificateExpired
        expr: max by (job) (meshhealth_findings{job="meshhealth", reason="CertificateExpiring", severity="error"}) > 0
        for: 1m
        labels:
          severity: critical
          audience: platform
        annotations:
          summary: A certificate or a CA of Consul has expired.
          description: New connections that depend on it fail. The findings name it.

      - alert: MeshHealthInjectorFailing
        # An injector cannot start without Consul, so the two alerts above suppress this one.
        expr: |
          max by (job, reason) (
            meshhealth_findings{job="meshhealth", reason=~"InjectorDown|InjectorUntrusted", severity="error"}
          ) > 0
          unless on (job)
          meshhealth_findings{job="meshhealth", reason=~"ConsulNoLeader|CertificateExpiring", severity="error"}
        for: 2m
        labels:
          severity: critical
          audience: platform
        annotations:
          summary: The API server cannot call consul-k8s's injector.
          description: 'New Pods are refused, or start with no sidecar. The cause is {{ $labels.reason }}.'

      - alert: MeshHealthNodeAtRisk
        expr: |
          max by (job, namespace) (
            meshhealth_findings{job="meshhealth", reason="HostNetworkInjected", severity="error"}
          ) > 0
        for: 1m
        labels:
          severity: critical
          audience: platform
        annotations:
          summary: A mesh Pod on the host's network can cut off its node.
          description: >-
            hostNetwork workloads in {{ $labels.namespace }} that would redirect their node's traffic: {{ $value }}.
            Do not give them a Service.

      - alert: MeshHealthCatalogWrong
        expr: max by (job, reason) (meshhealth_findings{job="meshhealth", reason="StaleNode", severity="error"}) > 0
        # Long enough for Consul's leader and then the repair to fix it, so that nobody is woken for nothing.
        for: 5m
        labels:
          severity: critical
          audience: platform
        annotations:
          summary: Consul's discovery hands out addresses that are out of date.
          description: '{{ $labels.reason }} findings that no repair has cleared: {{ $value }}.'

      - alert: MeshHealthGhostInstances
        # A ghost is an error only if it is proved to belong to this cluster and its health checks pass.
        expr: |
          max by (job, namespace) (meshhealth_findings{job="meshhealth", reason="GhostInstance", severity="error"}) > 0
        for: 5m
        labels:
          severity: critical
          audience: platform
        annotations:
          summary: Consul sends traffic to Pods that are gone.
          description: 'Pods in {{ $labels.namespace }} that are gone, but healthy in the catalog: {{ $value }}.'

      - alert: MeshHealthPodsUnregistered
        # While the cluster-wide finding exists, only that one pages.
        expr: |
          max by (job, namespace) (
            meshhealth_findings{job="meshhealth", reason="PodNotRegistered", namespace=""}
            or on (job) meshhealth_findings{job="meshhealth", reason="PodNotRegistered"}
          ) > 0
        for: 5m
        labels:
          severity: '{{ if $labels.namespace }}warning{{ else }}critical{{ end }}'
          audience: '{{ if $labels.namespace }}team{{ else }}platform{{ end }}'
        annotations:
          summary: Mesh Pods are missing from Consul's catalog.
          description: >-
            {{ with $labels.namespace }}Workloads in {{ . }} with Pods that the mesh cannot reach: {{ $value }}.{{ else }}consul-k8s
            is not registering the Pods of many workloads.{{ end }}

      - alert: MeshHealthServiceLost
        expr: |
          max by (job, namespace) (meshhealth_services_lost{job="meshhealth"}) > 0
          or sum by (job) (max by (job, namespace) (meshhealth_services_lost{job="meshhealth"}))
          and count by (job) (max by (job, namespace) (meshhealth_services_lost{job="meshhealth"}) > 0) > 1
        for: 2m
        labels:
          severity: '{{ if $labels.namespace }}warning{{ else }}critical{{ end }}'
          audience: '{{ if $labels.namespace }}team{{ else }}platform{{ end }}'
        annotations:
          summary: Running mesh Pods have lost their Service.
          description: >-
            Workloads in {{ or $labels.namespace "several namespaces" }} that are out of the mesh until their Service is
            restored: {{ $value }}.

      - alert: MeshHealthServicesVanishing
        # An exact count, where increase() would extrapolate. Only the leader counts, so the sum spans a failover.
        # One namespace is enough to tell its team. To page, three must be from outside the one that lost most.
        expr: |
          sum by (job, namespace) (
            last_over_time(meshhealth_services_deleted_total{job="meshhealth"}[10m])
            - min_over_time(meshhealth_services_deleted_total{job="meshhealth"}[10m])
          ) >= 10
          or sum by (job) (
            last_over_time(meshhealth_services_deleted_total{job="meshhealth"}[10m])
            - min_over_time(meshhealth_services_deleted_total{job="meshhealth"}[10m])
          ) >= 10 >= 3 + max by (job) (
            sum by (job, namespace) (
              last_over_time(meshhealth_services_deleted_total{job="meshhealth"}[10m])
              - min_over_time(meshhealth_services_deleted_total{job="meshhealth"}[10m])
            )
          )
        labels:
          severity: '{{ if $labels.namespace }}warning{{ else }}critical{{ end }}'
          audience: '{{ if $labels.namespace }}team{{ else }}platform{{ end }}'
        annotations:
          summary: Many Services were deleted at once.
          description: >-
            Something other than meshhealth deleted {{ $value }} Services in {{ or $labels.namespace "several namespaces" }}
            within 10 minutes.

      - alert: MeshHealthBlind
        # Only the leader reports findings, so a standby's sources do not count.
        # Consul cannot be read without its servers, a leader or a valid certificate, and each of those has its own page.
        expr: |
          max by (job, source) (
            meshhealth_source_up{job="meshhealth"}
            unless on (instance) leader_election_master_status{job="meshhealth"} == 0
          ) == 0
          unless on (job, source) (
            meshhealth_source_up{job="meshhealth",
              source=~"catalog|members|instances|names|servers|certificates|tokens|upstreams|peerings|sync"}
            and on (job)
            meshhealth_findings{job="meshhealth",
              reason=~"ComponentFailing|ConsulNoLeader|CertificateExpiring", severity="error"}
          )
        for: 5m
        labels:
          severity: critical
          audience: platform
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
          audience: platform
        annotations:
          summary: No replica of meshhealth is working.
          description: No replica of {{ $labels.job }} can be scraped, or none leads. Its other alerts cannot fire.

  - name: meshhealth.tickets
    rules:
      - alert: MeshHealthConsulAtRisk
        expr: |
          max by (job, reason) (
            meshhealth_findings{job="meshhealth", reason=~"ComponentFailing|QuorumAtRisk|CertificateExpiring", severity="warning"}
          ) > 0
        for: 10m
        labels:
          severity: warning
          audience: platform
        annotations:
          summary: Consul is close to losing its quorum, or a certificate expires soon.
          description: 'The cause is {{ $labels.reason }}.'

      - alert: MeshHealthConsulLeftovers
        expr: max by (job, reason) (meshhealth_findings{job="meshhealth", reason=~"SyncConflict|MemberFailed|TokensLeaked", severity="warning"}) > 0
        for: 1h
        labels:
          severity: warning
          audience: platform
        annotations:
          summary: Consul has failed members, or tokens of Pods that are gone.
          description: 'The finding {{ $labels.reason }} lists them.'

      - alert: MeshHealthWorkloadBroken
        expr: |
          max by (job, namespace, reason) (
            meshhealth_findings{job="meshhealth", severity="error",
              reason=~"RegistrationWrong|PodsRefused|InitFailing|SidecarFailing|RedirectionMissing|SidecarOutdated"}
          ) > 0
        for: 10m
        labels:
          severity: warning
          audience: '{{ if $labels.namespace }}team{{ else }}platform{{ end }}'
        annotations:
          summary: A workload's Pods cannot start, or do not work in the mesh.
          description: >-
            {{ $labels.reason }} errors{{ with $labels.namespace }} in {{ . }}{{ end }}: {{ $value }}.

      - alert: MeshHealthConfigNotApplied
        expr: |
          max by (job, namespace, reason) (
            meshhealth_findings{job="meshhealth", reason=~"ConfigConflict|ConfigNotSynced|ConfigStuckDeleting|ResourceNotReady"}
          ) > 0
        for: 15m
        labels:
          severity: warning
          audience: '{{ if $labels.namespace }}team{{ else }}platform{{ end }}'
        annotations:
          summary: Consul's configuration is not what the cluster's resources say.
          description: >-
            {{ $labels.reason }} findings{{ with $labels.namespace }} in {{ . }}{{ end }}: {{ $value }}.

      # The next three name only what they leave out, so that a new reason or hold is covered as it is.
      - alert: MeshHealthErrorFindings
        expr: |
          max by (job, namespace, reason) (
            meshhealth_findings{job="meshhealth", severity="error",
              reason!~"UpgradeUnsupported|ComponentFailing|ConsulNoLeader|InjectorDown",
              reason!~"InjectorUntrusted|CertificateExpiring|HostNetworkInjected|StaleNode",
              reason!~"GhostInstance|PodNotRegistered|RegistrationWrong|PodsRefused",
              reason!~"InitFailing|SidecarFailing|RedirectionMissing|SidecarOutdated",
              reason!~"ConfigConflict|ConfigNotSynced|ConfigStuckDeleting|NameMisspelled",
              reason!~"ValueIgnored|ResourceNotReady|ProxyStale|CallsFailing"}
          ) > 0
        for: 15m
        labels:
          severity: warning
          audience: '{{ if $labels.namespace }}team{{ else }}platform{{ end }}'
        annotations:
          summary: Part of the mesh is broken and needs a person.
          description: >-
            {{ $labels.reason }} errors{{ with $labels.namespace }} in {{ . }}{{ end }}: {{ $value }}.

      - alert: MeshHealthWarningFindings
        # A GhostInstance warning gets no traffic, or may be another cluster's live Pod. Only the dashboard shows those.
        expr: |
          max by (job, namespace, reason) (
            meshhealth_findings{job="meshhealth", severity="warning",
              reason!~"UpgradeUnsupported|ComponentFailing|QuorumAtRisk|CertificateExpiring",
              reason!~"GhostInstance|ConfigConflict|ConfigNotSynced|ConfigStuckDeleting",
              reason!~"NameMisspelled|ValueIgnored|ResourceNotReady|SyncConflict",
              reason!~"ProxyStale|CallsFailing|MemberFailed|TokensLeaked"}
          ) > 0
        for: 1h
        labels:
          severity: warning
          audience: '{{ if $labels.namespace }}team{{ else }}platform{{ end }}'
        annotations:
          summary: Part of the mesh may be misconfigured.
          description: >-
            {{ $labels.reason }} warnings{{ with $labels.namespace }} in {{ . }}{{ end }}: {{ $value }}.

      - alert: MeshHealthRepairHeld
        # Left out: Settling ends by itself, ObserveOnly and OptedOut are settings, SourceUnknown and ServiceWasDeleted
        # have their own pages, and OwnerUnproven never ends where clusters share a Consul.
        expr: |
          max by (job, reason, held) (
            meshhealth_findings_held{job="meshhealth",
              held!~"Settling|ObserveOnly|OptedOut|SourceUnknown|ServiceWasDeleted|OwnerUnproven"}
          ) > 0
        for: 15m
        labels:
          severity: warning
          audience: platform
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
          audience: platform
        annotations:
          summary: A repair keeps failing, or did not have its effect.
          description: The {{ $labels.repair }} repair has ended as {{ $labels.outcome }}.

      - alert: MeshHealthStatusUnreliable
        # Only a ticket, since the other alerts go by metrics and not by the status.
        expr: max by (job, cause) (meshhealth_status_fault{job="meshhealth"}) > 0
        for: 10m
        labels:
          severity: warning
          audience: platform
        annotations:
          summary: The MeshHealth status may be out of date, incomplete or written by another operator.
          description: 'The cause is: {{ $labels.cause }}. Rely on the metrics until it is fixed.'

  # These read the sidecars' own metrics, under any job. Only an Envoy that Consul configured has the consul_ labels.
  - name: meshhealth.envoy
    rules:
      - alert: MeshHealthCallsFailing
        # The first half is HTTP, where Envoy counts each failure of its own as a 5xx. The second is TCP. It leaves HTTP
        # out, whose requests can succeed after a connection has failed or overflowed.
        # "for" is longer than the window, so that the failures of a rollout have left the window before it ends.
        expr: |
          (
            sum by (namespace, consul_source_service, consul_destination_service) (
              increase(envoy_cluster_upstream_rq_xx{consul_destination_service!="", envoy_response_code_class="5"}[3m])
            ) >= 10
          ) / sum by (namespace, consul_source_service, consul_destination_service) (
            increase(envoy_cluster_upstream_rq_completed{consul_destination_service!=""}[3m])
          ) > 0.1
          or
          (
            sum by (namespace, consul_source_service, consul_destination_service) (
              increase(envoy_cluster_upstream_cx_connect_fail{consul_destination_service!=""}[3m])
              + increase(envoy_cluster_upstream_cx_none_healthy{consul_destination_service!=""}[3m])
              + increase(envoy_cluster_upstream_cx_overflow{consul_destination_service!=""}[3m])
            ) >= 10
          ) / sum by (namespace, consul_source_service, consul_destination_service) (
            increase(envoy_cluster_upstream_cx_total{consul_destination_service!=""}[3m])
            + increase(envoy_cluster_upstream_cx_none_healthy{consul_destination_service!=""}[3m])
            + increase(envoy_cluster_upstream_cx_overflow{consul_destination_service!=""}[3m])
          ) > 0.1
          unless sum by (namespace, consul_source_service, consul_destination_service) (
            increase(envoy_cluster_upstream_rq_completed{consul_destination_service!=""}[3m])
          ) > 0
        for: 5m
        labels:
          severity: '{{ if $labels.namespace }}warning{{ else }}critical{{ end }}'
          audience: '{{ if $labels.namespace }}team{{ else }}platform{{ end }}'
        annotations:
          summary: Calls from one service to another are failing.
          description: >-
            {{ $value | humanizePercentage }} of the calls from {{ $labels.consul_source_service }}{{ with $labels.namespace }}
            in {{ . }}{{ end }} to {{ $labels.consul_destination_service }} fail.

      - alert: MeshHealthCallsFailingWidely
        # One team can break all of its own calls, or all calls to its service, but not both of these.
        expr: |
          count(count by (namespace) (ALERTS{alertname="MeshHealthCallsFailing", alertstate="firing"})) >= 3
          and count(
            count by (consul_destination_service) (ALERTS{alertname="MeshHealthCallsFailing", alertstate="firing"})
          ) >= 3
        labels:
          severity: critical
          audience: platform
        annotations:
          summary: Calls are failing across the mesh.
          description: Callers in {{ $value }} namespaces get errors, from three services or more.

      - alert: MeshHealthProxyCutOff
        # An average, because each attempt to reconnect counts as connected until it is refused.
        expr: |
          count by (namespace, consul_source_service) (
            avg_over_time(envoy_control_plane_connected_state{consul_source_service!=""}[3m]) < 0.5
          )
        for: 10m
        labels:
          severity: warning
          audience: '{{ if $labels.namespace }}team{{ else }}platform{{ end }}'
        annotations:
          summary: A proxy is cut off from Consul's servers.
          description: >-
            Proxies of {{ $labels.consul_source_service }}{{ with $labels.namespace }} in {{ . }}{{ end }} that get no
            new endpoints, intentions or certificates: {{ $value }}.

      - alert: MeshHealthProxyRejectsConfig
        # increase() would miss a rejection at the start, which comes before the first scrape.
        expr: |
          count by (namespace, consul_source_service) (
            sum by (namespace, consul_source_service, pod, instance) (
              {__name__=~"envoy_.+_update_rejected", consul_source_service!=""}
            ) > 0
            unless sum by (namespace, consul_source_service, pod, instance) (
              {__name__=~"envoy_.+_update_rejected", consul_source_service!=""}
            ) <= sum by (namespace, consul_source_service, pod, instance) (
              {__name__=~"envoy_.+_update_rejected", consul_source_service!=""} offset 1h
            )
          )
        for: 10m
        labels:
          severity: warning
          audience: '{{ if $labels.namespace }}team{{ else }}platform{{ end }}'
        annotations:
          summary: A proxy has rejected its configuration.
          description: >-
            Proxies of {{ $labels.consul_source_service }}{{ with $labels.namespace }} in {{ . }}{{ end }} that rejected
            an update in the last hour: {{ $value }}.
