"""Claims on a cluster that is too old to say how large they are."""

import pytest

from quotagate.api.objects import PodObject, typed
from quotagate.engine.model.objects import QuotaSpec
from quotagate.engine.model.policy import Policy
from quotagate.service.informers.dependents import Dependents
from quotagate.settings.build import build_reader
from quotagate.state.store import EngineHolder
from tests.support.manifests.claimed import DEVICES, using_claim
from tests.support.manifests.written import pod, settings


@pytest.mark.parametrize(("limited", "waits"), [(DEVICES, True), ("cpu", False)])
def test_a_pod_with_claims_waits_if_its_quota_limits_a_device_class(limited, waits):
    reader, joined = build_reader(settings()), []
    holder = EngineHolder(Policy(), reader, lambda: 0)
    holder.engine.set_quota(QuotaSpec("a", max={limited: 1}, namespace="a"))
    reader.related.has_devices = False
    stored = typed(pod(**using_claim("mine")), PodObject)
    read = reader.pod(stored, joined.append)
    veto = (
        Dependents(holder, lambda kind: None)
        .follow(read, stored, joined[0], has_devices=False)
        .veto
    )
    assert ("needs Kubernetes 1.34" in (veto or "")) == waits
