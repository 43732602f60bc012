"""A SparkApplication is sized from wherever Spark would take its settings."""

import pytest

from tests.support.manifests.owners import owner
from tests.support.owners import owner_from
from tests.workloads.expanding import pods_of
from tests.workloads.watching import READER

MI = 2**20


def application(conf=None, **spec):
    conf = {f"spark.{name}": value for name, value in (conf or {}).items()}
    return owner(
        "sparkoperator.k8s.io/v1beta2", "SparkApplication", "x", {"sparkConf": conf} | spec
    )


def test_spark_conf_sizes_it_and_a_field_wins():
    conf = {
        "executor.instances": "4",
        "executor.cores": "4",
        "executor.memory": "2g",
        "executor.memoryOverhead": "100",
        "executor.pyspark.memory": "10",
        "memory.offHeap.enabled": "true",
        "memory.offHeap.size": str(MI),
        "executor.resource.gpu.vendor": "nvidia.com",
        "executor.resource.gpu.amount": "2",
        "kubernetes.driver.request.cores": "500m",
        "kubernetes.driver.label.team": "etl",
    }
    driver, *executors = pods_of(application(conf, type="Python"))
    assert driver.requests == {"cpu": 500, "memory": (1024 + 409) * MI}
    assert driver.labels["team"] == "etl"
    wanted = {"cpu": 4000, "memory": (2048 + 100 + 10 + 1) * MI, "nvidia.com/gpu": 2}
    assert [each.requests for each in executors] == [wanted] * 4
    _, executor = pods_of(application(conf, executor={"instances": 1, "cores": 2}))
    assert executor.requests["cpu"] == 2000


def test_dynamic_allocation_in_spark_conf_starts_it_small():
    conf = {"dynamicAllocation.enabled": "true", "dynamicAllocation.minExecutors": "2"}
    spec = pods_of(application(conf, executor={"instances": 50}))[0].gang_spec
    assert (spec.min_members, spec.min_resources) == (3, {})


def test_a_template_and_sidecars_add_to_a_pod():
    main = {"name": "spark-kubernetes-executor", "resources": {"limits": {"a.io/x": 1, "cpu": 9}}}
    proxy = {"name": "proxy", "resources": {"requests": {"cpu": "100m"}}}
    template = {"spec": {"containers": [proxy, main], "nodeSelector": {"pool": "big"}}}
    _, executor = pods_of(application(executor={"template": template, "sidecars": [proxy]}))
    assert (executor.requests["cpu"], executor.requests["a.io/x"]) == (1200, 1)
    allowed = [executor.placement.allows("n", labels, ()) for labels in ({"pool": "big"}, {})]
    assert allowed == [True, False]


def test_a_budget_for_the_driver_holds_no_executor():
    spec = pods_of(application(driverPodDisruptionBudget=True))[0].gang_spec
    assert ([role.name for role in spec.roles], spec.min_resources["cpu"]) == (["driver"], 2000)


@pytest.mark.parametrize("name", ["executor.instances", "driver.cores", "executor.memory"])
def test_a_setting_that_cannot_be_read_is_named(name):
    fault = owner_from(application({name: "lots"}), READER).fault
    assert fault.startswith(f"spec.sparkConf[spark.{name}]: 'lots' is not a")
