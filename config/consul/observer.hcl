# Enough to see everything and repair nothing in Consul.
# Keep the prefixes empty: Consul silently leaves out what a token may not read, so meshhealth refuses a partial view.

# Catalog nodes and gossip members.
node_prefix "" {
  policy = "read"
}

# Service names, instances and their health. Unless they are denied, read on a service includes its intentions.
service_prefix "" {
  policy     = "read"
  intentions = "deny"
}

# Whether replacing a node would release a lock.
session_prefix "" {
  policy = "read"
}
