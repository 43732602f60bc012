import json

import pytest

from quotagate.service.webhook.policies import review_policy
from quotagate.service.webhook.review import Call
from tests.support.manifests.claimed import DEVICES, device_class
from tests.support.states import state_with

GPU = "nvidia.com/gpu"
METADATA = {"name": "a", "namespace": "a"}
GPU_CLASS = device_class(extended=GPU)
QUOTA = {"apiVersion": "scheduling.sigs.k8s.io/v1alpha1", "kind": "ElasticQuota"}


@pytest.mark.parametrize(("resource", "warnings"), [(GPU, 0), (DEVICES, 0), ("memory", 1)])
async def test_a_policy_may_name_a_device_class_by_either_of_its_names(resource, warnings):
    state = state_with([GPU_CLASS, QUOTA | {"metadata": METADATA, "spec": {"max": {GPU: 4}}}])
    policy = {"metadata": METADATA, "spec": {"lendingLimit": {resource: 1}}}
    review = {"request": {"uid": "u", "operation": "CREATE", "object": policy} | METADATA}

    _, verdict = await review_policy(state, Call("", json.dumps(review).encode()))

    assert (verdict.refusal, len(verdict.warnings)) == (None, warnings)
