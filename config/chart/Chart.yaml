apiVersion: v2
name: meshhealth
description: A Kubernetes operator for Consul that explains drift in the mesh and repairs what is safe to repair
type: application
version: 0.3.0
appVersion: 0.3.0
keywords: [consul, service-mesh, operator]
