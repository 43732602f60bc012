"""The checker's rules on flavors, pauses and deletions can fail."""

from quotagate.kube.watcher import Applied
from tests.cluster.faults.checker import FLAVORS, QUOTAS, WEBHOOK, Checker
from tests.cluster.faults.tenants import QUOTAS as LIMITS
from tests.support.cluster import objects


def admit(checker, name, quota, cpu=1, node=None, *, seen=True):
    stamp = {"quotagate.io/admission": "1;gated"} if seen else {}
    pod = objects.pod(name, quota, cpu=cpu, annotations=stamp, spec={"nodeName": node})
    checker.notice(Applied(pod | {"status": {"phase": "Running"}}))


def said(lines):
    return [line.partition(" ")[2] for line in lines]


def test_a_model_above_its_max_and_a_start_in_a_paused_quota_are_breaches():
    checker = Checker(LIMITS)
    checker.paused.add("paused")
    for name, node in (("a", "h100"), ("b", "a100"), ("c", "h100")):
        admit(checker, name, "models", node=node)
    admit(checker, "d", "paused")
    assert said(checker.breaches) == [
        "ceiling: c took models to 2 h100, above its 1",
        "ceiling: d started in a paused quota",
    ]
    differences = checker.differences({name: {} for name in LIMITS})
    assert "models (flavor.quotagate.io/h100) reports 0 but its pods hold 2" in differences


def test_a_deletion_explains_only_the_limits_that_it_took_away_and_hides_none():
    checker = Checker(LIMITS)
    checker.deleted = FLAVORS
    admit(checker, "a", "models", node="h100")
    admit(checker, "b", "models", node="h100")
    checker.deleted = QUOTAS
    admit(checker, "c", "boss", cpu=5)
    assert said(checker.breaches) == ["ceiling: c took boss to 5, above its 4"]
    assert {deleted: said(lines) for deleted, lines in checker.by_deletion.items()} == {
        FLAVORS: ["ceiling: b took models to 2 h100, above its 1"],
        QUOTAS: ["ceiling: c took shop to 5, above its 4"],
    }


def test_a_deletion_explains_no_pod_that_starts_once_it_is_undone():
    checker = Checker(LIMITS)
    checker.deleted = FLAVORS
    admit(checker, "a", "models", node="h100")
    checker.restored()
    admit(checker, "b", "models", node="h100")
    checker.deleted = WEBHOOK
    admit(checker, "c", "paused", cpu=2, node="n", seen=False)
    checker.restored()
    admit(checker, "d", "paused")
    admit(checker, "e", "boss", seen=False)
    assert said(checker.breaches) == [
        "ceiling: b took models to 2 h100, above its 1",
        "ceiling: d took paused to 3, above its 1",
        "ceiling: e got in unseen",
    ]
    assert said(checker.by_deletion.pop(WEBHOOK)) == [
        "ceiling: c got in unseen, and took paused above max"
    ]
    assert checker.by_deletion == {}
