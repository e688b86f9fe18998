# The name of the MeshHealth object, and the instance label of generated Services. Each release in a cluster needs its
# own. If you change it, the operator no longer manages the Services that it generated before.
name: cluster

# Watch only these namespaces, which must exist, with a Role in each. Empty: all, with a ClusterRole.
namespaces: []
# Ignore these namespaces. kube-system, kube-public and local-path-storage are always ignored.
excludeNamespaces: []

# The installed version of consul-k8s, such as 1.9.11. Empty: read it from the tag of the injector's image.
consulK8sVersion: ''

# The grace period: how long a start, a restart or an election may take before it is reported. Empty: 60s.
grace: ''

# Only report. This turns every repair off, grants no permission to write Services, and makes the guard policy warn
# instead of deny. Each finding shows what its repair would write.
observeOnly: false

repair:
  # Create the Service that a mesh Pod lacks. False also removes the permission to write Services.
  services: true
  # Replace stale catalog nodes: true, false or auto. Auto is on unless namespaces are listed, so that releases that
  # split a cluster do not all repair the same nodes.
  nodes: auto
  # Remove the catalog entries of Pods that are gone. With ACLs, the token needs config/consul/instances.hcl.
  instances: false
  # Replace a stale node even if it has Consul sessions, which releases their locks.
  # A session that deletes its keys still needs an approval.
  endSessions: false

# How long a problem must last, unchanged, before it is reported and repaired.
settle:
  services: 5s
  nodes: 20s
  instances: 60s

# How the catalog entries of Pods are checked, whether or not repair.instances is on.
instances:
  # A catalog entry does not name its cluster, so ownership has to be proved: see docs/safety.md.
  # Set this if no other cluster registers Pods in the Consul datacenter.
  soleCluster: false
  # If clusters share the datacenter: a KEY=VALUE from this cluster's connectInject.consulNode.meta.
  clusterMarker: ''
  # How long a Pod may lack an entry before it is reported.
  registrationGrace: 60s
  # How often the entries of each catalog node are polled.
  sweepInterval: 1m

# How much may be removed from the catalog per window without an approval.
budget:
  nodes: 5
  # Counted in Pods.
  instances: 100
  window: 10m

# A circuit breaker. Removals wait for an approval when more than both this count and this percentage look stale.
breaker:
  nodes: 3
  instances: 10
  percent: 20

consul:
  # If a consul-k8s release in this namespace manages ACLs, name the Secret with its bootstrap token. A Job uses it on
  # each install and upgrade to create the operator's policy, role and auth method. The operator never sees the token.
  bootstrap:
    secretName: ''
    key: token
    # The Job grants node write only if Consul has client agents when it runs. Set this if Consul will get some later.
    expectClients: false
    # Optional ACL policies: tokens, autopilot. Read their files in config/consul first.
    policies: []
  # The prefix of the names of that release's objects. With this or with bootstrap, the chart finds the address, TLS
  # settings and CA below unless you set them. Empty: the only release in this namespace.
  fullname: ''
  # The servers, each as HOST or HOST:PORT. The port defaults to 8500, or 8501 with TLS. Empty: do not check Consul.
  # The defaults fit a release "consul" in the namespace "consul", with or without global.name=consul.
  addresses:
    - consul-server.consul.svc
    - consul-consul-server.consul.svc
  # Limits on each replica's load on the servers: requests a second, and open connections.
  maxRequests: 50
  maxConnections: 8
  # Every Secret below must be in this release's namespace. The kubelet mounts it; the operator reads no Secret by API.
  tls:
    enabled: false
    # The CA. consul-k8s keeps it in <fullname>-ca-cert. With no name, the image's public CAs are trusted.
    caCert:
      secretName: ''
      key: tls.crt
    # A kubernetes.io/tls Secret, for servers that verify HTTPS clients.
    clientCert:
      secretName: ''
    # The name to expect in the servers' certificates: server.<datacenter>.<domain>. Empty: the address's host.
    serverName: ''
    verify: true
  # An ACL token. It is mounted as a file, so a new one takes effect without a restart.
  token:
    secretName: ''
    key: token
  # Or log in through a Kubernetes auth method. Make one for meshhealth alone, as in docs/consul.md, and never change
  # one of consul-k8s's: a token TTL there would stop Pods from being registered.
  authMethod:
    name: ''
    # The bearer token to present. Empty: the Pod's ServiceAccount token.
    tokenFile: ''
  # Consul Enterprise. Tested only against a fake: see docs/consul.md.
  enterprise:
    namespace: ''
    partition: ''

# ValidatingAdmissionPolicies. They need Kubernetes 1.30, and are left out with a warning before that.
admission:
  # The API server refuses the operator any write to a Service that this release did not generate. It also keeps the
  # garbage collector from deleting a generated Service that a team has taken over.
  fence:
    enabled: true
  # What to do with an injected hostNetwork Pod that would redirect its node's traffic: deny, warn or 'off'.
  guard:
    mode: deny
    # Set this if consul-k8s has connectInject.default, so that workloads with no annotation get the warning too.
    injectByDefault: false

log:
  level: info
  # json or pretty.
  format: json

# One replica leads. The other keeps warm caches and writes nothing.
replicaCount: 2
leaderElection:
  # Needed for more than one replica.
  enabled: true
  # Where the Leases are. Empty: the release's namespace.
  namespace: ''
podDisruptionBudget:
  # Created only if there is more than one replica.
  enabled: true
  maxUnavailable: 1

image:
  # No image is published: build the Dockerfile, push it, and name it here.
  repository: meshhealth
  # Empty: the chart's appVersion.
  tag: ''
  # sha256:..., which takes the place of the tag.
  digest: ''
  pullPolicy: IfNotPresent
imagePullSecrets: []

crds:
  # Turn this off in every release but the first.
  enabled: true
  # Keep the CRDs, and with them the records of repairs, on uninstall.
  keep: true

rbac:
  create: true
serviceAccount:
  create: true
  # Empty: the release's full name. Required when create is false.
  name: ''
  annotations: {}

# Watch another cluster than the one that the Pods run in. The chart's roles and policies do not reach that cluster.
kubeconfig:
  secretName: ''
  key: kubeconfig
  context: ''

ports:
  metrics: 8080
  probes: 8081

prometheus:
  # These two need the Prometheus Operator's CRDs, and the labels that your Prometheus selects.
  servicemonitor:
    enabled: false
    labels: {}
    interval: 30s
    scrapeTimeout: 10s
  rules:
    enabled: false
    labels: {}
    # The URL of your copy of docs/runbooks.md. Each alert links to its section.
    runbookUrl: ''
    # The alerts on the sidecars' own metrics. They cover every namespace, so one release is enough.
    envoy: true
grafana:
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: '1'

networkPolicy:
  enabled: false
  # The peers that may scrape metrics. Empty: any.
  metricsFrom: []
  # DNS, the API server and Consul. A policy sees the port behind a Service, and OpenShift's DNS Pods are on 5353.
  egress:
    - ports:
        - { port: 53, protocol: UDP }
        - { port: 53, protocol: TCP }
        - { port: 5353, protocol: UDP }
        - { port: 5353, protocol: TCP }
        - { port: 443, protocol: TCP }
        - { port: 6443, protocol: TCP }
        - { port: 8500, protocol: TCP }
        - { port: 8501, protocol: TCP }

# The memory request covers 10,000 mesh Pods with their catalog entries. For more, see docs/performance.md.
# No CPU limit: throttling could cost the leader its Lease.
resources:
  requests:
    cpu: 50m
    memory: 128Mi
  limits:
    memory: 512Mi

# These pass the restricted Pod Security level. The user is the image's, so a platform may assign another.
securityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
containerSecurityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

priorityClassName: ''
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
# Empty: prefer a different node for each replica.
topologySpreadConstraints: []
# Labels for every Pod. The Pods also get app=consul, which Consul's webhook skips, so that they can be created while
# the injector is down. Set app only to consul-k8s's nameOverride: see docs/install.md.
podLabels: {}
podAnnotations: {}
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
fullnameOverride: ''
