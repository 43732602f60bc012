"""Other projects' labels and annotations that tell which pods belong together."""

JOB_INDEX = "batch.kubernetes.io/job-completion-index"
JOB_TRACKING = "batch.kubernetes.io/job-tracking"
POD_INDEX = "apps.kubernetes.io/pod-index"

REPLICATED_JOB = "jobset.sigs.k8s.io/replicatedjob-name"
JOBSET_EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
JOBSET_NODE_SELECTOR = "alpha.jobset.sigs.k8s.io/node-selector"

REPLICA_TYPE = "training.kubeflow.org/replica-type"
REPLICA_INDEX = "training.kubeflow.org/replica-index"
JOB_ROLE = "training.kubeflow.org/job-role"

RAY_NODE_TYPE = "ray.io/node-type"
RAY_GROUP = "ray.io/group"
RAY_CLUSTER = "ray.io/cluster"

DASK_CLUSTER = "dask.org/cluster-name"
DASK_COMPONENT = "dask.org/component"

AIRFLOW_OPERATOR = "kubernetes_pod_operator"
AIRFLOW_EXECUTOR = "airflow-worker"
SKYPILOT_CLUSTER = "skypilot-cluster-name"
SKYPILOT_OLD_CLUSTER = "skypilot-cluster"

LWS_NAME = "leaderworkerset.sigs.k8s.io/name"
LWS_GROUP_INDEX = "leaderworkerset.sigs.k8s.io/group-index"
LWS_WORKER_INDEX = "leaderworkerset.sigs.k8s.io/worker-index"
LWS_SIZE = "leaderworkerset.sigs.k8s.io/size"
LWS_LEADER_NAME = "leaderworkerset.sigs.k8s.io/leader-name"
LWS_EXCLUSIVE = "leaderworkerset.sigs.k8s.io/exclusive-topology"

SPARK_APP = "spark-app-selector"
SPARK_ROLE = "spark-role"

VOLCANO_GROUP = "scheduling.k8s.io/group-name"
VOLCANO_OTHER_GROUP = "scheduling.volcano.sh/group-name"
VOLCANO_MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
VOLCANO_TASK = "volcano.sh/task-spec"

KAI_GROUP = "pod-group-name"
KAI_SUBGROUP = "kai.scheduler/subgroup-name"
KAI_MIN_MEMBER = "kai.scheduler/batch-min-member"

KUEUE_GROUP = "kueue.x-k8s.io/pod-group-name"
KUEUE_COUNT = "kueue.x-k8s.io/pod-group-total-count"
KUEUE_TOPOLOGY = "kueue.x-k8s.io/podset-required-topology"
KUEUE_PREFERRED_TOPOLOGY = "kueue.x-k8s.io/podset-preferred-topology"

YUNIKORN_GROUPS = "yunikorn.apache.org/task-groups"
YUNIKORN_GROUP_NAME = "yunikorn.apache.org/task-group-name"
YUNIKORN_PARAMETERS = "yunikorn.apache.org/schedulingPolicyParameters"
YUNIKORN_APP = "yunikorn.apache.org/app-id"
YUNIKORN_OLD_APP = "applicationId"

KOORDINATOR_TOPOLOGY = "gang.scheduling.koordinator.sh/network-topology-spec"
