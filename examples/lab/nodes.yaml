apiVersion: v1
kind: Node
metadata: {name: node-1}
status:
  allocatable: {cpu: 32, memory: 128Gi, nvidia.com/gpu: 4, pods: 110}
---
apiVersion: v1
kind: Node
metadata: {name: node-2}
status:
  allocatable: {cpu: 32, memory: 128Gi, nvidia.com/gpu: 4, pods: 110}
