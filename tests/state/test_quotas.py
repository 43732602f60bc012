from itertools import permutations

import pytest

from quotagate.kube.watcher import Applied, Deleted, RelistDone, RelistStarted
from tests.support.states import empty_state, feed


def stored(name, namespace, year):
    metadata = {"name": name, "namespace": namespace, "uid": namespace, "resourceVersion": "1"}
    return {"metadata": metadata | {"creationTimestamp": f"{year}-01-01T00:00:00Z"}}


def fed(*events):
    state = empty_state()
    return feed(state.quotas, *events), state.engine


OLD, NEW = stored("twin", "old", 2020), stored("twin", "new", 2021)


@pytest.mark.parametrize("order", list(permutations([OLD, NEW])))
def test_of_two_quotas_with_one_name_the_older_counts_and_the_other_is_reported(order):
    informer, engine = fed(*map(Applied, order))
    assert (engine.quotas["twin"].namespace, list(informer.store.malformed)) == (
        "old",
        ["new/twin"],
    )
    informer.handle(Deleted(OLD))
    assert (engine.quotas["twin"].namespace, informer.store.malformed) == ("new", {})


def test_a_quota_that_a_whole_list_lacks_is_dropped_but_not_one_that_half_a_list_does():
    kept, gone = Applied(stored("kept", "a", 2020)), Applied(stored("gone", "a", 2020))
    informer, engine = fed(kept, gone, RelistStarted(), gone, RelistStarted(), kept)
    assert set(engine.quotas) == {"kept", "gone"}
    informer.handle(RelistDone())
    assert set(engine.quotas) == {"kept"}
