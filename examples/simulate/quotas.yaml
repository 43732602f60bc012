# For trace.csv, on --capacity cpu=128,memory=512Gi,nvidia.com/gpu=16
apiVersion: scheduling.sigs.k8s.io/v1alpha1
kind: ElasticQuota
metadata: {name: serving, namespace: serving}
spec:
  min: {cpu: "48", memory: 192Gi, nvidia.com/gpu: "6"}
  max: {cpu: "96", memory: 384Gi, nvidia.com/gpu: "12"}
---
apiVersion: scheduling.sigs.k8s.io/v1alpha1
kind: ElasticQuota
metadata: {name: training, namespace: training}
spec:
  min: {cpu: "48", memory: 192Gi, nvidia.com/gpu: "6"}
  max: {cpu: "160", memory: 640Gi, nvidia.com/gpu: "20"}
---
apiVersion: scheduling.sigs.k8s.io/v1alpha1
kind: ElasticQuota
metadata: {name: research, namespace: research}
spec:
  min: {cpu: "24", memory: 96Gi, nvidia.com/gpu: "3"}
  max: {cpu: "96", memory: 384Gi, nvidia.com/gpu: "12"}
---
apiVersion: scheduling.sigs.k8s.io/v1alpha1
kind: ElasticQuota
metadata: {name: batch, namespace: batch}
spec:
  min: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
  max: {cpu: "128", memory: 512Gi, nvidia.com/gpu: "16"}
