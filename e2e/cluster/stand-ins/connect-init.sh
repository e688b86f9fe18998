#!/bin/sh
# Plays "consul-k8s-control-plane connect-init": waits for exactly two entries, then redirects the Pod's traffic.
set -eu

# The ServiceAccount's token names the Pod, which the host name does not on the host's network.
claims=$(cut -d. -f2 /var/run/secrets/kubernetes.io/serviceaccount/token | tr '_-' '/+' | base64 -d 2>/dev/null || true)
claim() { echo "$claims" | sed "s/.*\"$1\":\({\"name\":\)\{0,1\}\"\([^\"]*\)\".*/\2/"; }
filter="Meta[%22pod-name%22]==%22$(claim pod)%22+and+Meta[%22k8s-namespace%22]==%22$(claim namespace)%22"
url="http://consul-server.consul.svc:8500/v1/catalog/node-services/$(claim node)-virtual?filter=$filter"

tries=120
until [ "$(wget -q -O - "$url" | grep -o '"pod-name":' | wc -l)" = 2 ]; do
  echo 'Unable to find registered services; retrying'
  [ $((tries -= 1)) -gt 0 ] || exit 1
  sleep 1
done

if [ -n "${CONSUL_REDIRECT_TRAFFIC_CONFIG:-}" ]; then
  while read -r rule; do iptables -t nat $rule; done </etc/redirect.rules
fi
echo 'Connect initialization completed'
