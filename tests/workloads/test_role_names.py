"""Roles that cannot be told apart never reach the engine, which would count a pod twice."""

import json

import pytest

from quotagate.api.objects import PodObject, typed
from quotagate.common.errors import InputError
from quotagate.settings import decisions
from quotagate.settings.build import build_reader
from quotagate.settings.model import resolve
from quotagate.workloads import keys
from quotagate.workloads.groups import read_group
from tests.support.owners import owner_from
from tests.support.states import empty_state

CLASHES = [(["a", "a"], "are named 'a'"), (["a", ""], "has no name")]


@pytest.fixture
def reader():
    return build_reader(resolve(decisions.SETTINGS, {}, {}))


@pytest.mark.parametrize(("names", "complaint"), CLASHES)
def test_a_pod_whose_task_groups_clash_waits_outside_any_gang(reader, names, complaint):
    groups = json.dumps([{"name": name, "minMember": 2} for name in names])
    metadata = {"name": "p", "namespace": "n", "annotations": {keys.YUNIKORN_GROUPS: groups}}
    stored = typed({"metadata": metadata, "spec": {"containers": [{}]}}, PodObject)
    pod = empty_state(reader=reader).pods.add(reader.pod(stored), stored)
    assert pod.gang is None
    assert keys.YUNIKORN_GROUPS in pod.veto
    assert complaint in pod.veto


@pytest.mark.parametrize(("names", "complaint"), CLASHES)
def test_an_owner_whose_parts_clash_has_a_fault(reader, names, complaint):
    job_set = {
        "apiVersion": "jobset.x-k8s.io/v1alpha2",
        "kind": "JobSet",
        "metadata": {"name": "x"},
        "spec": {"replicatedJobs": [{"name": name} for name in names]},
    }
    assert complaint in owner_from(job_set, reader).fault


def test_a_pod_group_with_a_nameless_task_is_refused():
    spec = {"minMember": 2, "minTaskMember": {"a": 1, "": 1}}
    with pytest.raises(InputError, match=r"spec\.minTaskMember: .* has no name"):
        read_group({"metadata": {"name": "g", "namespace": "n"}, "spec": spec})


def test_a_bad_minimum_of_a_task_is_refused_by_its_name():
    spec = {"minMember": 2, "minTaskMember": {"ps.v1": -1}}
    with pytest.raises(InputError, match=r"^spec\.minTaskMember\.ps\.v1: -1 is not a whole number"):
        read_group({"metadata": {"name": "g", "namespace": "n"}, "spec": spec})
