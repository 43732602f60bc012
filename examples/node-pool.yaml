# The nodes labelled example.com/pool=spot become a pool. Its teams divide those nodes alone, and
# their pods run nowhere else.
#
#   kubectl label node node-2 example.com/pool=spot
#   kubectl apply -f examples/node-pool.yaml
#
# The teams hang under the quota spot, which quotagate makes from the profile. If they outrun it and
# are refused with parent-missing, apply the file once more.
apiVersion: quota.koordinator.sh/v1alpha1
kind: ElasticQuotaProfile
metadata:
  name: spot
  namespace: default
  annotations:
    quota.scheduling.koordinator.sh/resource-keys: '["cpu"]'
spec:
  quotaName: spot
  quotaLabels:
    quota.scheduling.koordinator.sh/is-parent: "true"
  nodeSelector:
    matchLabels:
      example.com/pool: spot
  # A quarter of the pool is left for DaemonSets and other pods outside every quota.
  resourceRatio: "0.75"
---
apiVersion: scheduling.sigs.k8s.io/v1alpha1
kind: ElasticQuota
metadata:
  name: nightly
  namespace: default
  labels:
    quota.scheduling.koordinator.sh/parent: spot
  annotations:
    # Three parts in four of the pool, whatever its size, when both want it all.
    quota.scheduling.koordinator.sh/shared-weight: '{"cpu":"300"}'
spec:
  min: {cpu: 0}
  max: {cpu: 100}
---
apiVersion: scheduling.sigs.k8s.io/v1alpha1
kind: ElasticQuota
metadata:
  name: fuzzing
  namespace: default
  labels:
    quota.scheduling.koordinator.sh/parent: spot
spec:
  min: {cpu: 0}
  max: {cpu: 100}
