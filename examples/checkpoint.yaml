# A trainer that saves a checkpoint when quotagate gives notice of its eviction.
# The notice reaches its downward API file within seconds, and the default reclaim delay leaves it
# 30 s from the plan to the eviction. SIGTERM is the last call in any case.
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
  namespace: language
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: trainer
          image: python:3.13-slim
          resources:
            limits: {cpu: 1, nvidia.com/gpu: 1}
          env:
            - {name: NOTICE, value: /etc/quotagate/evict-at}
            - {name: CHECKPOINT, value: /checkpoints/step}
          volumeMounts:
            - {name: notice, mountPath: /etc/quotagate}
            - {name: checkpoints, mountPath: /checkpoints}
          command:
            - python
            - -u
            - -c
            - |
              import os, signal, sys, time
              from pathlib import Path

              notice, checkpoint = Path(os.environ["NOTICE"]), Path(os.environ["CHECKPOINT"])
              step = int(checkpoint.read_text()) if checkpoint.exists() else 0

              def save(why):
                  partial = checkpoint.with_suffix(".partial")
                  partial.write_text(str(step))
                  partial.replace(checkpoint)
                  print(f"saved step {step}: {why}")

              def stop(*_):
                  save("terminating")
                  sys.exit(143)

              signal.signal(signal.SIGTERM, stop)
              print(f"starting from step {step}")
              saved_for = ""
              while step < 100_000:
                  time.sleep(0.1)  # One step of training.
                  step += 1
                  # Empty until there is a plan, and again if it is dropped. So train on.
                  due = notice.read_text()
                  if due and due != saved_for:
                      save(f"eviction at {due}")
                  elif saved_for and not due:
                      print("the eviction is called off")
                  saved_for = due
      volumes:
        - name: notice
          downwardAPI:
            items:
              - path: evict-at
                fieldRef:
                  fieldPath: metadata.annotations['quotagate.io/evict-at']
        - name: checkpoints
          persistentVolumeClaim: {claimName: checkpoints}
