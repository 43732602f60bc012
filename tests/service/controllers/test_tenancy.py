from quotagate.engine.engine import Engine
from quotagate.engine.model.objects import Pod, QuotaSpec
from quotagate.engine.model.policy import Policy
from quotagate.service.controllers.tenants.tenancy import Tenancy

ONE = {"cpu": 1000}


def test_neither_a_pod_nor_an_edited_copy_gives_a_namespace_a_closed_quota():
    engine, tenancy = Engine(Policy()), Tenancy()
    engine.set_quota(QuotaSpec("closed", max=ONE, open_to=frozenset({"owner"})))
    engine.set_quota(QuotaSpec("parent", max=ONE, is_parent=True))
    for quota in ("closed", "parent"):
        engine.set_pod(Pod(quota, "stranger", "pod", ONE, ONE, quota=quota), 0)
        tenancy.look_at(engine, quota, also=["stranger"])
    assert tenancy.namespaces == {"owner"}


def test_a_namespace_loses_a_quota_that_is_closed_to_it_later():
    engine, tenancy = Engine(Policy()), Tenancy()
    engine.set_quota(QuotaSpec("team", max=ONE))
    engine.set_pod(Pod("uid", "guest", "pod", ONE, ONE, quota="team"), 0)
    tenancy.look_at(engine, "team")
    engine.remove_pod("uid", 0)
    tenancy.look_at(engine, "team")
    assert tenancy.quotas_of("guest") == ["team"]
    engine.set_quota(QuotaSpec("team", max=ONE, open_to=frozenset()))
    assert tenancy.look_at(engine, "team") == {"guest"}
    assert tenancy.namespaces == set()
