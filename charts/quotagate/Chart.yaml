apiVersion: v2
name: quotagate
description: Hierarchical elastic quota for Kubernetes, with the stock scheduler
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
