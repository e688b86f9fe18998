# Enough to see everything and repair nothing in Consul.
# Keep the prefixes empty: Consul silently leaves out what a token may not read, so meshhealth refuses a partial view.

# Catalog nodes and gossip members.
node_prefix "" {
  policy = "read"
}

# Service instances and their health.
service_prefix "" {
  policy = "read"
}

# Whether replacing a node would release a lock.
session_prefix "" {
  policy = "read"
}
