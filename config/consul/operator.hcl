# For the nodes repair, where Consul has client agents. Without any, observer.hcl is enough for the default repairs.
# The instances repair needs instances.hcl as well.
# Keep the prefixes empty: Consul silently leaves out what a token may not read, so meshhealth refuses a partial view.

# Reads catalog nodes and gossip members. Only the nodes repair writes.
node_prefix "" {
  policy = "write"
}

# Service names, instances and their health. Only UpstreamDenied needs the intentions: "deny" leaves it unchecked.
service_prefix "" {
  policy     = "read"
  intentions = "read"
}

# Which sessions replacing a node would end.
session_prefix "" {
  policy = "read"
}

# The state of each peering, and the names that it shares. It shows no peering token.
peering = "read"
