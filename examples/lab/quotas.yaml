# A lab with 64 CPUs and 8 GPUs. Parents come before their children.
#
#   lab
#   ├─ research
#   │  ├─ language
#   │  └─ robotics
#   └─ serving
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: lab}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: language}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: arms}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: drones}}
---
apiVersion: scheduling.sigs.k8s.io/v1alpha1
kind: ElasticQuota
metadata:
  name: lab
  namespace: lab
  labels:
    quota.scheduling.koordinator.sh/is-parent: "true"
spec:
  min: {cpu: 64, nvidia.com/gpu: 8}
  max: {cpu: 64, nvidia.com/gpu: 8}
---
apiVersion: scheduling.sigs.k8s.io/v1alpha1
kind: ElasticQuota
metadata:
  name: research
  namespace: lab
  labels:
    quota.scheduling.koordinator.sh/parent: lab
    quota.scheduling.koordinator.sh/is-parent: "true"
spec:
  min: {cpu: 48, nvidia.com/gpu: 8}
  max: {cpu: 64, nvidia.com/gpu: 8}
---
# It lives in the namespace of its own name, so that namespace's pods are its pods.
# Room above the mins goes to it and to robotics three to one.
apiVersion: scheduling.sigs.k8s.io/v1alpha1
kind: ElasticQuota
metadata:
  name: language
  namespace: language
  labels:
    quota.scheduling.koordinator.sh/parent: research
  annotations:
    quota.scheduling.koordinator.sh/shared-weight: '{"cpu":"3","nvidia.com/gpu":"3"}'
spec:
  min: {cpu: 24, nvidia.com/gpu: 4}
  max: {cpu: 64, nvidia.com/gpu: 8}
---
# It lists the namespaces whose pods it takes.
apiVersion: scheduling.sigs.k8s.io/v1alpha1
kind: ElasticQuota
metadata:
  name: robotics
  namespace: lab
  labels:
    quota.scheduling.koordinator.sh/parent: research
  annotations:
    quota.scheduling.koordinator.sh/namespaces: '["arms","drones"]'
    quota.scheduling.koordinator.sh/shared-weight: '{"cpu":"1","nvidia.com/gpu":"1"}'
spec:
  min: {cpu: 16, nvidia.com/gpu: 4}
  max: {cpu: 48, nvidia.com/gpu: 8}
---
# Pods name it in the label quota.scheduling.koordinator.sh/name.
# Its min is never lent, so its pods need not wait for an eviction.
apiVersion: scheduling.sigs.k8s.io/v1alpha1
kind: ElasticQuota
metadata:
  name: serving
  namespace: lab
  labels:
    quota.scheduling.koordinator.sh/parent: lab
    quota.scheduling.koordinator.sh/allow-lent-resource: "false"
spec:
  min: {cpu: 16, nvidia.com/gpu: 0}
  max: {cpu: 16, nvidia.com/gpu: 0}
