"""A newcomer's path: Volcano's queues and a Slurm export, to quotas that govern a cluster."""

import json

from tests.support.cluster.waiting import wait_for

GPU = "nvidia.com/gpu"
QUEUES = f"""
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {{name: research}}
spec: {{parent: root, capability: {{cpu: 64, {GPU}: 8}}}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {{name: deep-vision}}
spec: {{parent: research, deserved: {{cpu: 32, {GPU}: 4}}}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {{name: speech}}
spec:
  parent: research
  deserved: {{cpu: 32, {GPU}: 4}}
  guarantee: {{resource: {{cpu: 1}}}}
---
apiVersion: v1
kind: Namespace
metadata: {{name: voices, annotations: {{scheduling.volcano.sh/queue-name: speech}}}}
"""
# Over eight hours, one team uses 6 GPUs on average and the other 2. Each has 8 at its peak.
SACCT = """\
JobID|Account|Submit|Elapsed|AllocTRES|Timelimit
41|deep_vision|2026-03-01T08:00:00|06:00:00|billing=16,cpu=16,gres/gpu=8,node=2|1-00:00:00
41.batch|deep_vision|2026-03-01T08:00:02|06:00:00|cpu=8,gres/gpu=4,node=1|
42|speech|2026-03-01T14:00:00|02:00:00|billing=16,cpu=16,gres/gpu=8,node=2|04:00:00
43|speech|2026-03-01T15:00:00|00:00:00||04:00:00
"""


def test_volcano_queues_and_a_slurm_export_become_quotas_that_lend_and_reclaim(cluster, tmp_path):
    imported, proposed, trace = (tmp_path / n for n in ("imported.yaml", "new.yaml", "sacct.txt"))
    trace.write_text(SACCT)
    imported.write_text(cluster.quotagate("import", "-", "-n", "quotas", input=QUEUES).stdout)
    flags = ("--quotas", imported, "--capacity", f"cpu=64,{GPU}=8", "--propose", proposed)
    answer = json.loads(cluster.quotagate("simulate", trace, *flags, "-o", "json").stdout)
    assert (answer["pods"], answer["resource_hours"][GPU]) == (4, 64)
    assert (answer["proposed"]["waited_ever"], answer["fixed"]["never_finished"]) == (0, 4)
    assert (
        cluster.quotagate("validate", proposed).stdout == "No problems in 3 quotas and 1 policy.\n"
    )

    cluster.nodes(2, cpu=32, gpu=4)
    for name in ("quotas", "voices"):
        cluster.namespace(name)
    cluster.serve()
    applied = cluster.kubectl("apply", "-f", proposed).stdout
    assert "quotapolicy.quotagate.io/speech created" in applied
    assert cluster.get_quota("speech")["spec"]["min"][GPU] == "2"
    cluster.pods("train", 8, "deep-vision", gpu=1)
    cluster.wait_running("train", 8)
    cluster.pods("listen", 3, namespace="voices", gpu=1)
    cluster.wait_running("listen", 2)
    wait_for(
        lambda: [cluster.used(name).get(GPU) for name in ("deep-vision", "speech")], ["6", "2"]
    )
    cluster.wait_gated("listen", 1)
    assert len(cluster.evictions()) == 2
