# For TokensLeaked and GatewayNotAuthorized only, as a further policy beside operator.hcl or observer.hcl.
# It lists every token, policy, role and auth method. Consul hides the tokens' secrets from it, but not an auth method's
# configuration, which for Kubernetes holds the JWT of the ServiceAccount that reviews logins.
acl = "read"
