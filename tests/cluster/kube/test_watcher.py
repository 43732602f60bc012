import asyncio
import math
from contextlib import asynccontextmanager
from typing import Literal

import msgspec
import pytest

from quotagate.kube import watcher as watcher_module
from quotagate.kube.objects import Identity, Malformed
from quotagate.kube.resources import CONFIG_MAPS, CRDS, EVENTS, Resource
from quotagate.kube.watcher import Applied, Deleted, RelistDone, RelistStarted, State, Watcher
from tests.support.cluster.waiting import until

WIDGETS = Resource("test.quotagate.io", "v1", "widgets", "Widget")
WIDGET_CRD = {
    "metadata": {"name": str(WIDGETS)},
    "spec": {
        "group": WIDGETS.group,
        "scope": "Namespaced",
        "names": {"plural": WIDGETS.plural, "kind": WIDGETS.kind},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": {"type": "object"}},
            }
        ],
    },
}


class Thing(msgspec.Struct):
    metadata: Identity
    data: dict[str, Literal["good"]] = {}


def thing(name, **fields):
    return {"metadata": {"name": name, "namespace": "default"}, **fields}


def spell(event):
    match event:
        case RelistStarted():
            return "["
        case RelistDone():
            return "]"
        case Applied(object=seen):
            return f"+{seen.metadata.name}"
        case Deleted(object=seen):
            return f"-{seen.metadata.name}"
        case Malformed(identity=identity, deleted=deleted):
            return f"{'-' if deleted else '+'}?{identity.name}"


@asynccontextmanager
async def watching(client, resource=CONFIG_MAPS, **options):
    events = []
    watcher = Watcher(
        client, resource, Thing, lambda e: events.append(spell(e)), namespace="default", **options
    )

    async def saw(expected):
        await until(lambda: len(events) >= len(expected.split()))
        assert " ".join(events) == expected

    task = asyncio.create_task(watcher.run())
    try:
        yield watcher, saw
    finally:
        task.cancel()
        await asyncio.wait([task])


def watches(proxy):
    return sum("watch=true" in path for _, path in proxy.requests)


async def test_it_lists_and_then_follows_changes(cluster, client):
    cluster.create_all(CONFIG_MAPS, [thing("a"), thing("b"), thing("c")])
    async with watching(client, page_size=2) as (watcher, saw):
        assert not watcher.synced
        await watcher.wait_synced()
        cluster.delete(CONFIG_MAPS, "a")
        last = cluster.patch(CONFIG_MAPS, "b", {"data": {"key": "good"}})
        await saw("[ +a +b +c ] -a +b")
        assert watcher.state is State.WATCHING
        assert int(watcher.resource_version) >= int(last["metadata"]["resourceVersion"])


async def test_a_malformed_object_affects_itself_alone(cluster, client):
    cluster.create(CONFIG_MAPS, thing("old", data={"key": "bad"}))
    async with watching(client) as (_, saw):
        await saw("[ +?old ]")
        cluster.create(CONFIG_MAPS, thing("new", data={"key": "bad"}))
        cluster.delete(CONFIG_MAPS, "old")
        cluster.create(CONFIG_MAPS, thing("fine"))
        await saw("[ +?old ] +?new -?old +fine")


async def test_an_event_larger_than_a_read_arrives_whole(cluster, client):
    async with watching(client) as (_, saw):
        await saw("[ ]")
        cluster.create(CONFIG_MAPS, thing("big", binaryData={"key": "AAAA" * 300_000}))
        await saw("[ ] +big")


async def test_a_closed_watch_resumes_with_no_list_and_no_repeat(cluster, proxy, client):
    async with watching(client, period=1) as (_, saw):
        await saw("[ ]")
        cluster.create(CONFIG_MAPS, thing("a"))
        await until(lambda: watches(proxy) >= 2)
        cluster.create(CONFIG_MAPS, thing("b"))
        await saw("[ ] +a +b")


async def test_a_silent_watch_is_replaced_and_nothing_is_missed(cluster, proxy, client):
    async with watching(client, period=1) as (watcher, saw):
        await until(lambda: watcher.state is State.WATCHING)
        proxy.silence_watches()
        cluster.create(CONFIG_MAPS, thing("a"))
        await saw("[ ] +a")


async def test_it_says_why_it_is_behind_and_catches_up(cluster, proxy, client):
    proxy.fail(503, path="watch=true", times=math.inf)
    async with watching(client) as (watcher, saw):
        await until(lambda: watcher.error)
        assert (watcher.state, watcher.synced, watcher.current) == (State.RESUMING, True, False)
        cluster.create(CONFIG_MAPS, thing("a"))
        proxy.heal()
        await saw("[ ] +a")
        assert (watcher.error, watcher.current) == (None, True)
        watcher.relist()
        assert not watcher.current
        await until(lambda: watcher.current)


async def test_it_lists_again_when_etcd_has_forgotten_its_version(cluster, proxy, client):
    # Events have no watch cache in the API server, so a compaction reaches their watchers.
    about = {"involvedObject": {"namespace": "default"}}
    cluster.create(EVENTS, thing("a", **about))
    proxy.fail(503, path="watch=true", times=math.inf)
    async with watching(client, EVENTS, fields="reason=") as (_, saw):
        await saw("[ +a ]")
        cluster.delete(EVENTS, "a")
        cluster.create(EVENTS, thing("b", **about))
        cluster.plane.compact_etcd()
        proxy.heal()
        await saw("[ +a ] [ +b ]")


async def test_a_list_that_breaks_off_starts_over_and_is_not_called_done(cluster, proxy, client):
    cluster.create_all(CONFIG_MAPS, [thing("a"), thing("b")])
    proxy.fail(410, path="continue=")
    async with watching(client, page_size=1) as (_, saw):
        await saw("[ +a [ +a +b ]")


async def test_it_lists_again_when_asked(cluster, client):
    cluster.create(CONFIG_MAPS, thing("a"))
    async with watching(client) as (watcher, saw):
        await watcher.wait_synced()
        watcher.relist()
        assert not watcher.synced
        await saw("[ +a ] [ +a ]")
        assert watcher.synced


async def test_a_kind_may_be_absent_appear_and_go_again(cluster, client, monkeypatch):
    monkeypatch.setattr(watcher_module, "_ABSENT_POLL_SECONDS", 0.05)
    async with watching(client, WIDGETS) as (watcher, saw):
        await saw("[ ]")
        assert (watcher.state, watcher.synced) == (State.ABSENT, True)
        cluster.api.run(cluster.api.client.create(CRDS, WIDGET_CRD))
        try:
            await until(lambda: watcher.state is State.WATCHING)
            cluster.create(WIDGETS, thing("a"))
            await saw("[ ] [ ] +a")
        finally:
            cluster.api.run(cluster.api.client.delete(CRDS, str(WIDGETS)))
        await until(lambda: watcher.state is State.ABSENT)


async def test_a_fault_in_the_handler_is_not_mistaken_for_the_network(cluster, client):
    def handler(event):
        if isinstance(event, RelistDone):
            cluster.create(CONFIG_MAPS, thing("a"))
        elif isinstance(event, Applied):
            raise OSError("from the handler")

    with pytest.raises(OSError, match="from the handler"):
        await Watcher(client, CONFIG_MAPS, Thing, handler, namespace="default").run()
