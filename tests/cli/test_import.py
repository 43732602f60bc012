import json

import yaml

from quotagate.api import keys
from tests.support.commands import broken_rules, run
from tests.support.manifests.other_systems import cpu, koordinator, kueue, manifest
from tests.support.manifests.written import quota, read_quota
from tests.support.shared_data import shared_path

GPU = "nvidia.com/gpu"


def imported(given):
    """The quotas, which must pass `validate`, and the notes."""
    result = run("import", "-", given=given)
    assert result.exit_code == 0, result.output
    assert broken_rules(result.stdout) == []
    documents = list(yaml.safe_load_all(result.stdout))
    specs = [read_quota(each).spec for each in documents if each["kind"] == "ElasticQuota"]
    return {spec.name: spec for spec in specs}, result.stderr


def test_upstream_quotas_share_a_parent_that_holds_the_sum_of_their_mins():
    def upstream(name, namespace, **spec):
        return manifest("scheduling.x-k8s.io/v1alpha1", "ElasticQuota", name, namespace, **spec)

    specs, notes = imported(
        [
            upstream("quota", "a", min={"cpu": 2, GPU: 1}, max={"cpu": 3}),
            upstream("quota", "b", min={"cpu": 4, "memory": 9}),
            upstream("second", "b"),
        ]
    )
    assert specs["elastic-quotas"].max == {"cpu": 6000, "memory": 9, GPU: 1}
    assert specs["quota"].max == {"cpu": 3000, "memory": 0, GPU: 1}
    assert specs["b-quota"].max == specs["elastic-quotas"].max
    assert specs["b-quota"].namespaces == ("b",)
    assert "b/second: left out" in notes


def test_the_shared_upstream_example_is_converted():
    specs, _ = imported(shared_path("examples/upstream-quota.yaml").read_text())
    assert specs["genomics-quota"].namespaces == ("genomics",)


def test_resource_quotas_become_one_quota_a_namespace():
    def native(name, namespace, hard, **more):
        return manifest("v1", "ResourceQuota", name, namespace, hard=hard, **more)

    specs, notes = imported(
        [
            native("one", "a", {"cpu": 8, f"requests.{GPU}": 2, "count/jobs.batch": 1}),
            native("two", "a", {"requests.cpu": 4, "limits.cpu": 9, "requests.storage": "1Ti"}),
            native("scoped", "a", {"cpu": 1}, scopes=["Terminating"]),
            native("left", "b", {"pods": 5, "cpu": 1}),
            quota("b"),
        ]
    )
    assert list(specs) == ["a"]
    assert specs["a"].min == specs["a"].max == {"cpu": 4000, GPU: 2}
    assert "no equivalent for limits.cpu, requests.storage" in notes
    assert "b/left: a ResourceQuota counts gated pods" in notes


def test_kueue_cohorts_become_parents():
    gpus = {"name": GPU, "nominalQuota": 8}
    specs, notes = imported(
        [
            kueue("ClusterQueue", "a", [cpu(4, borrowingLimit=1, lendingLimit=0)], cohort="lab"),
            kueue(
                "ClusterQueue",
                "b",
                [cpu(2), gpus],
                [cpu(3)],
                cohortName="lab",
                fairSharing={"weight": 0.5},
            ),
            kueue("ClusterQueue", "alone", [cpu(7)], queueingStrategy="StrictFIFO"),
            kueue("Cohort", "lab", [cpu(1)], parentName="company"),
            kueue("LocalQueue", "main", namespace="team-a", clusterQueue="a"),
        ]
    )
    a, b = specs["a"], specs["b"]
    assert (a.parent, specs["lab"].parent) == ("lab", "company")
    assert specs["company"].min == specs["company"].max == b.max == {"cpu": 10000, GPU: 8}
    assert (a.max, a.lend, a.namespaces) == ({"cpu": 5000, GPU: 0}, False, ("team-a",))
    assert a.weight["cpu"] == 2 * b.weight["cpu"]
    assert specs["alone"].max == {"cpu": 7000}
    assert "flavors are added up" in notes
    assert "StrictFIFO has no equivalent" in notes


def test_a_kueue_namespace_selector_by_name_is_kept():
    selector = {"matchLabels": {"kubernetes.io/metadata.name": "x"}}
    result = run(
        "import", "-", "-o", "json", given=[kueue("ClusterQueue", "a", namespaceSelector=selector)]
    )
    (item,) = json.loads(result.stdout)["items"]
    assert item["metadata"]["annotations"] == {keys.ALLOWED_NAMESPACES: '["x"]'}


def test_a_cycle_of_cohorts_is_refused():
    result = run("import", "-", given=[kueue("Cohort", "a", parentName="a")])
    assert result.exit_code == 2
    assert "cycle" in result.stderr


def test_koordinator_s_configuration_becomes_a_config_file(tmp_path):
    given = koordinator(
        "ElasticQuotaGuaranteeUsage=true,DisableDefaultQuota=false,MultiQuotaTree=true",
        monitorAllQuotas=True,
        delayEvictTime="1m",
        enableMinQuotaScale=False,
        defaultQuotaGroupMax={"cpu": 4},
        hookPlugins=[{"key": "x"}],
    )
    result = run(
        "import", "-", "--feature-gates", "ElasticQuotaIgnoreTerminatingPod=true", given=given
    )
    assert yaml.safe_load(result.stdout) == {
        "unknown-quota": "default",
        "lend-leftovers": False,
        "default-quota-max": {"cpu": 4},
        "scale-min": False,
        "reclaim-delay": "1m",
        "revoke-after": "1m",
        "guarantee-usage": True,
        "terminating-timeout": "0s",
        "restrict-namespaces": False,
    }
    assert "restrict-namespaces is off" in result.stderr
    assert "hookPlugins has no equivalent" in result.stderr
    (tmp_path / "config.yaml").write_text(result.stdout)
    assert broken_rules([quota("a")], "--config", tmp_path / "config.yaml") == []


def test_a_koordinator_that_never_revokes_gives_reclaim_off():
    result = run("import", "-", given=koordinator("MultiQuotaTree=true"))
    assert yaml.safe_load(result.stdout)["reclaim"] == "off"
    assert "reclaim is off" in result.stderr


def test_quotas_and_settings_are_never_mixed():
    given = [*koordinator("MultiQuotaTree=true"), kueue("ClusterQueue", "a", [cpu(1)])]
    assert run("import", "-", given=given).exit_code == 2
    assert "kind: ElasticQuota" in run("import", "-", "--only", "quotas", given=given).stdout
    assert "nothing to convert" in run("import", "-", given=[]).stderr
