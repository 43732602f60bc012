from tests.support.cluster.waiting import wait_for

QUOTA = """
apiVersion: scheduling.sigs.k8s.io/v1alpha1
kind: ElasticQuota
metadata: {name: early}
spec: {max: {cpu: 4}}
"""


def test_the_printed_crds_let_quotas_be_stored_before_serve_has_ever_run(cluster):
    cluster.remove_crds()
    cluster.kubectl("create", "-f", "-", input=cluster.quotagate("crds").stdout)
    wait_for(lambda: cluster.kubectl("apply", "-f", "-", input=QUOTA, check=False).returncode, 0)
    assert "early" in cluster.kubectl("get", "elasticquotas.scheduling.sigs.k8s.io").stdout
