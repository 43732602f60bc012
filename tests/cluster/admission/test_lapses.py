"""`kubectl apply` of a quota that would leave pods with no limit."""

from tests.support.cluster import objects

HEAD = {"apiVersion": "scheduling.sigs.k8s.io/v1alpha1", "kind": "ElasticQuota"}


def test_the_author_is_warned_once(cluster):
    def apply(name, most, **options):
        manifest = HEAD | objects.quota(name, {}, most, **options)
        return cluster.kubectl("apply", "-f", "-", input=manifest).stderr

    cluster.node(gpu=8)
    cluster.pod("free", namespace="vision")
    cluster.serve()
    assert "did you mean nvidia.com/gpu?" in apply("slip", {"nvidia.com/gpus": 1})
    assert apply("slip", {"nvidia.com/gpus": 2}) == ""
    assert "the pods of namespace vision have no limit" in apply("vision", {"gpu": 1})
    assert apply("vision", {"gpu": 1}, namespaces=["vision"]) == ""
