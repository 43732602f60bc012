# Four workers that start together or not at all, in the quota language of lab/quotas.yaml.
apiVersion: scheduling.sigs.k8s.io/v1alpha1
kind: PodGroup
metadata:
  name: pretrain
  namespace: language
spec:
  minMember: 4
  # If the released workers are not all on nodes by then, they give their room back.
  scheduleTimeoutSeconds: 300
---
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
  namespace: language
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 0
  # Half of its 8 GPUs are borrowed, so it may be evicted. Without this rule that would count
  # toward backoffLimit and fail the Job for good.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
  template:
    metadata:
      labels:
        pod-group.scheduling.sigs.k8s.io: pretrain
    spec:
      restartPolicy: Never
      containers:
        - name: worker
          image: example.com/pretrain
          resources:
            limits: {cpu: 4, nvidia.com/gpu: 2}
