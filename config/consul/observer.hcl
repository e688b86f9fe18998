# Enough to see everything, and for the services repair, which writes nothing to Consul.
# Keep the prefixes empty: Consul silently leaves out what a token may not read, so meshhealth refuses a partial view.

# Catalog nodes and gossip members.
node_prefix "" {
  policy = "read"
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
