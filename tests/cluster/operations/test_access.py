"""Who may call the routes that name pods."""

from quotagate.kube import resources as kinds
from quotagate.service.access import MOST_REVIEWS_A_SECOND, OPEN_PATHS
from tests.support.cluster.reset import CLUSTER_ROLE_BINDINGS
from tests.support.cluster.routes import LET_IN, status
from tests.support.cluster.tenant import TEAM, role_binding, tenant_of, token_of
from tests.support.cluster.waiting import wait_for


def test_a_local_caller_is_let_in_unless_it_came_by_somebody_elses_name(cluster):
    serve = cluster.serve()
    for host in ("localhost:8080", "127.0.0.1:1234", "[::1]:8080"):
        assert status(serve, Host=host) == LET_IN
    for host in ("rebound.example", "127.0.0.1.example:8080", "localhost.example"):
        assert status(serve, Host=host) == 401


def test_any_other_caller_must_be_allowed_to_list_every_pod(cluster):
    serve = cluster.serve("--no-trust-loopback")
    assert {status(serve, path) for path in OPEN_PATHS} == {200}
    assert status(serve) == status(serve, "/metrics/../anything") == 401
    assert status(serve, token="made-up") == 401
    with tenant_of(cluster):
        assert status(serve, token=token_of(cluster, "tenant", TEAM)) == 403
    cluster.create(kinds.SERVICE_ACCOUNTS, {"metadata": {"name": "viewer", "namespace": TEAM}})
    binding = role_binding("viewer", "ClusterRole", "view", "viewer", TEAM)
    cluster.create(CLUSTER_ROLE_BINDINGS, binding | {"metadata": {"name": "viewer"}})
    token = token_of(cluster, "viewer", TEAM)
    wait_for(lambda: status(serve, token=token), LET_IN)

    def flood():
        return {status(serve, token=f"made-up-{n}") for n in range(3 * MOST_REVIEWS_A_SECOND)}

    wait_for(flood, {401, 429})
    assert status(serve, token=token) == LET_IN
