# robotics holds all 8 GPUs, and 4 of them are borrowed.
apiVersion: v1
kind: Pod
metadata:
  name: grip-1
  namespace: arms
spec:
  nodeName: node-1
  containers:
    - {name: main, image: example.com/app, resources: {limits: {cpu: 4, nvidia.com/gpu: 2}}}
status: {phase: Running, startTime: "2025-06-02T08:00:00Z"}
---
apiVersion: v1
kind: Pod
metadata:
  name: grip-2
  namespace: arms
spec:
  nodeName: node-2
  containers:
    - {name: main, image: example.com/app, resources: {limits: {cpu: 4, nvidia.com/gpu: 2}}}
status: {phase: Running, startTime: "2025-06-02T08:05:00Z"}
---
apiVersion: v1
kind: Pod
metadata:
  name: hover-1
  namespace: drones
spec:
  nodeName: node-1
  containers:
    - {name: main, image: example.com/app, resources: {limits: {cpu: 4, nvidia.com/gpu: 2}}}
status: {phase: Running, startTime: "2025-06-02T11:00:00Z"}
---
apiVersion: v1
kind: Pod
metadata:
  name: hover-2
  namespace: drones
spec:
  nodeName: node-2
  containers:
    - {name: main, image: example.com/app, resources: {limits: {cpu: 4, nvidia.com/gpu: 2}}}
status: {phase: Running, startTime: "2025-06-02T11:05:00Z"}
---
# It wants more, and has to wait.
apiVersion: v1
kind: Pod
metadata:
  name: hover-3
  namespace: drones
spec:
  containers:
    - {name: main, image: example.com/app, resources: {limits: {cpu: 4, nvidia.com/gpu: 2}}}
---
# A gang of language comes for its min. The two youngest borrowers go, since they lose least work.
apiVersion: v1
kind: Pod
metadata:
  name: tune-0
  namespace: language
  annotations:
    gang.scheduling.koordinator.sh/name: tune
    gang.scheduling.koordinator.sh/min-available: "2"
spec:
  containers:
    - {name: main, image: example.com/app, resources: {limits: {cpu: 8, nvidia.com/gpu: 2}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: tune-1
  namespace: language
  annotations:
    gang.scheduling.koordinator.sh/name: tune
    gang.scheduling.koordinator.sh/min-available: "2"
spec:
  containers:
    - {name: main, image: example.com/app, resources: {limits: {cpu: 8, nvidia.com/gpu: 2}}}
---
# This starts at once, in the room that serving keeps.
apiVersion: v1
kind: Pod
metadata:
  name: api
  namespace: lab
  labels: {quota.scheduling.koordinator.sh/name: serving}
spec:
  containers:
    - {name: main, image: example.com/app, resources: {limits: {cpu: 6}}}
---
# This can never start, and says so.
apiVersion: v1
kind: Pod
metadata:
  name: index
  namespace: lab
  labels: {quota.scheduling.koordinator.sh/name: serving}
spec:
  containers:
    - {name: main, image: example.com/app, resources: {limits: {cpu: 24}}}
