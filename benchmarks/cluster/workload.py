"""What every contender is given: 100 teams in 10 departments, a namespace for each team."""

from typing import NamedTuple

from quotagate.api import keys
from quotagate.kube.objects import Json

DEPARTMENTS = 10
TEAMS = [f"team-{number}" for number in range(100)]


class Sizes(NamedTuple):
    nodes: int = 100
    clients: int = 16
    warm_up: int = 100
    one_by_one: int = 100
    burst: int = 2000
    started: int = 500
    # The pods that wait behind a full cluster, and those that are taken back from it.
    backlog: int = 200
    reclaimed: int = 100
    grown: int = 20_000
    churn: int = 1500
    # How many of the busy cluster's pods are submitted. Their rates stay the same.
    percent: int = 100


SMOKE = Sizes(
    nodes=4,
    warm_up=4,
    one_by_one=4,
    burst=20,
    started=4,
    backlog=4,
    reclaimed=2,
    grown=40,
    churn=10,
    percent=2,
)


def amounts(cores: int) -> dict[str, str]:
    return {"cpu": str(cores), "memory": f"{cores}Gi"}


def pod(
    name: str, team: str, priority_class: str | None = None, size: dict[str, str] | None = None
) -> Json:
    container = {"name": "main", "image": "pause", "resources": {"requests": size or amounts(1)}}
    spec = {"containers": [container], "terminationGracePeriodSeconds": 0}
    return {
        "metadata": {"name": name, "namespace": team, "labels": {keys.QUOTA_NAME: team}},
        "spec": spec | ({"priorityClassName": priority_class} if priority_class else {}),
    }


def pods(prefix: str, count: int, teams: list[str] = TEAMS) -> list[Json]:
    return [pod(f"{prefix}-{number}", teams[number % len(teams)]) for number in range(count)]


def elastic_quota(name: str, least: int, most: int, labels: dict[str, str] | None = None) -> Json:
    metadata = {"name": name, "namespace": "default", "labels": labels or {}}
    return {
        "metadata": metadata | {"annotations": {keys.ALLOWED_NAMESPACES: f'["{name}"]'}},
        "spec": {"min": amounts(least), "max": amounts(most)},
    }


def quota_tree(cores: int) -> list[Json]:
    """Parents first. Half of the cluster is guaranteed, and anybody may borrow all of it."""
    share = cores // 2 // len(TEAMS)
    parent = {keys.IS_PARENT: "true"}
    departments = [f"department-{number}" for number in range(DEPARTMENTS)]
    return [
        *(elastic_quota(d, share * len(TEAMS) // DEPARTMENTS, cores, parent) for d in departments),
        *(
            elastic_quota(team, share, cores, {keys.PARENT: departments[number % DEPARTMENTS]})
            for number, team in enumerate(TEAMS)
        ),
    ]
