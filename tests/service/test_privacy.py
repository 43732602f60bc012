from types import SimpleNamespace

import pytest

from quotagate.service.control.privacy import for_namespace


@pytest.mark.parametrize(
    ("message", "told"),
    [
        ("room for pod b/x.1: quota b is", "room for a pod of another namespace: quota b is"),
        ("held for pod ab/x", "held for a pod of another namespace"),
        ("held for x (a pod still to come)", "held for a gang's pod that is still to come"),
        (
            'the API server refused to evict pod b/x: pods "x" is forbidden',
            "the API server refused to evict a pod of another namespace",
        ),
        (
            "under PodDisruptionBudgets b/x and b/y; so",
            "under a PodDisruptionBudget of another namespace; so",
        ),
    ],
)
def test_only_their_own_namespace_hears_the_names_of_pods(message, told):
    assert for_namespace("a", message) == told
    if " b/x" in message:
        assert for_namespace("b", message) == message


@pytest.mark.parametrize(
    ("keys", "listed", "told"),
    [
        ("a/x", "a/x", "a/x"),
        ("b/x", "b/x", "a pod of another namespace"),
        ("b/x a/y b/z c/z", "b/x, a/y, b/z and 1 more", "a/y and 3 pods of other namespaces"),
    ],
)
def test_victims_of_other_namespaces_are_only_counted(keys, listed, told):
    victims = [SimpleNamespace(key=key) for key in keys.split()]
    text = "nvidia.com/gpu=2 is held for it; {} will be evicted"
    assert for_namespace("a", text.format(listed), victims) == text.format(told)


def test_a_budget_may_have_its_pods_name():
    message = "b/x will be evicted, which overrules PodDisruptionBudget b/x"
    told = for_namespace("a", message, [SimpleNamespace(key="b/x")])
    assert told.endswith("evicted, which overrules a PodDisruptionBudget of another namespace")
