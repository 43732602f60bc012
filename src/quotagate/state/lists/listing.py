"""The objects of a cluster at one moment."""

from typing import Any, NamedTuple

from quotagate.kube.resources import GROWTH, NODES, RELATED, Resource
from quotagate.state.cluster import ClusterState
from quotagate.state.store import Store, identify


class Listing(NamedTuple):
    # Each is decoded as its store has it. A kind with no store is JSON.
    objects: dict[Resource, list[Any]]
    time: float


def fill(state: ClusterState, listing: Listing) -> ClusterState:
    """An empty state."""
    fill_related(state, listing)
    fill_rest(state, listing)
    state.finish()
    return state


def fill_related(state: ClusterState, listing: Listing) -> None:
    for store in state.related:
        _apply_all(store, listing)


def fill_rest(state: ClusterState, listing: Listing, *, has_nodes: bool = False) -> None:
    related = state.reader.related
    # With no class to be seen, claims are warned of, and not taken to be missing.
    related.has_devices = bool(related.catalog.classes)
    state.time = listing.time
    state.begin(has_nodes=has_nodes or any(map(listing.objects.get, (NODES, *GROWTH))))
    for store in state.stores:
        if store.resource not in RELATED:
            _apply_all(store, listing)


def _apply_all(store: Store[Any], listing: Listing) -> None:
    for stored in listing.objects.get(store.resource, ()):
        store.apply(store.key(identify(stored)), stored)
