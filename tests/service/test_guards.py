from types import SimpleNamespace

import pytest

from quotagate.engine.model.objects import DEFAULT_QUOTA, SYSTEM_QUOTA
from quotagate.service.install.guards import Guards
from quotagate.settings.build import build_reserved_quotas
from quotagate.settings.model import Values
from tests.support.states import empty_state


@pytest.mark.parametrize("quota", [DEFAULT_QUOTA, SYSTEM_QUOTA])
def test_a_reserved_quota_is_closed_before_it_has_been_created(quota):
    builds = {}
    reconciler = SimpleNamespace(keep=lambda _, name, build, last: builds.update({name: build}))
    guards = Guards(empty_state(), "home", build_reserved_quotas(Values()), fail_open=False)
    guards.keep_with(reconciler)

    selectors = builds[f"quotagate-closed.{quota}"]()["spec"]["matchResources"]
    (namespaces,) = selectors["namespaceSelector"]["matchExpressions"]
    assert (namespaces["operator"], namespaces["values"]) == ("NotIn", ["kube-system"])
