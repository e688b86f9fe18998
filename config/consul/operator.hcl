# Enough for every repair.
# Keep the prefixes empty: Consul silently leaves out what a token may not read, so meshhealth refuses a partial view.

# Reads catalog nodes and gossip members. Only the nodes repair writes.
node_prefix "" {
  policy = "write"
}

# Only the instances repair writes. Write also lets a token ask for any service's mesh certificate,
# so make this "read" unless that repair is on.
service_prefix "" {
  policy = "write"
}

# Whether replacing a node would release a lock.
session_prefix "" {
  policy = "read"
}
