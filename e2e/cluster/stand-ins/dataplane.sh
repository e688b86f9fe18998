#!/bin/sh
# Holds Envoy's place. It accepts inbound connections, which makes the Pod ready, and carries no traffic.
exec nc -ll -p 20000 -e true
