# For the instances repair only, as a second policy beside operator.hcl or observer.hcl.
# Consul has no narrower right to remove an instance. It also lets the token get any service's mesh certificate,
# and change its routing.
service_prefix "" {
  policy = "write"
}
