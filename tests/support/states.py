"""A ClusterState with no cluster behind it."""

from quotagate.api.quotas.rules import Rules
from quotagate.engine.model.policy import Policy
from quotagate.files.sources import Source
from quotagate.service.informers.health import Health
from quotagate.service.informers.informer import Informer, Wiring
from quotagate.service.metrics.registry import Metrics
from quotagate.settings.build import build_reader
from quotagate.settings.model import Values
from quotagate.state.cluster import ClusterState
from quotagate.state.files.apply import load_files


def empty_state(policy=None, reader=None, rules=None, **options):
    reader = reader or build_reader(Values())
    return ClusterState(policy or Policy(), reader, rules or Rules(), **options)


def state_with(manifests, reader=None):
    state = empty_state(reader=reader)
    load_files(state, [Source("test", each) for each in manifests], lambda warning: None)
    state.finish()
    return state


def feed(store, *events):
    """Through an informer, which is returned."""
    health = Health()
    informer = Informer(store, Wiring(None, health, Metrics()))
    for event in events:
        informer.handle(event)
    assert not health.broken
    return informer
