import asyncio
import tracemalloc

from prometheus_client.parser import text_string_to_metric_families

from quotagate.api.quotas.rules import Rules
from quotagate.engine.model.policy import Policy
from quotagate.kube.watcher import Applied, Deleted
from quotagate.service import tasks
from quotagate.service.informers.live_state import LiveState
from quotagate.service.metrics.quotas import quota_gauges
from quotagate.service.metrics.registry import Metrics
from quotagate.service.metrics.text import Family, label_text
from quotagate.settings.build import build_reader
from quotagate.settings.model import Values
from tests.support.cluster.objects import quota


def state_of(quotas):
    state = LiveState(None, Policy(), build_reader(Values()), Rules(), Metrics())
    for each in quotas:
        each["metadata"] |= {
            "uid": "u",
            "resourceVersion": "1",
            "creationTimestamp": "2025-01-01T00:00:00Z",
        }
        state.quota_informer.handle(Applied(each))
    assert not state.health.broken
    return state


def spec_series(pieces):
    families = text_string_to_metric_families(b"".join(pieces).decode())
    (family,) = (each for each in families if each.name == "scheduler_elastic_quota_spec")
    return [sample.labels for sample in family.samples if sample.labels["field"] == "max"]


async def test_a_resource_name_stays_text_and_a_broken_quota_is_shown_once():
    odd = 'a"} 1\nforged{b="\\'
    loop = [quota(name, parent=parent, is_parent=True) for name, parent in ("xy", "yx")]
    series = spec_series(await quota_gauges(state_of([quota("a", {odd: 1}), *loop])))
    assert [(each["name"], each["resource"]) for each in series] == [
        ("a", odd),
        ("x", "cpu"),
        ("y", "cpu"),
    ]


async def test_a_scrape_lets_the_loop_run_and_survives_quotas_that_go_meanwhile(monkeypatch):
    monkeypatch.setattr(tasks, "_TURN_SECONDS", 0)
    quotas = [quota("p", is_parent=True), *(quota(f"q{n:02}", parent="p") for n in range(30))]
    state = state_of(quotas)
    scrape = asyncio.create_task(quota_gauges(state))
    while len(quotas) > 10:
        await asyncio.sleep(0)
        assert not scrape.done()
        state.quota_informer.handle(Deleted(quotas.pop()))
    assert 0 < len(spec_series(await scrape)) < 31
    assert len(spec_series(await quota_gauges(state))) == 10


def test_a_long_metric_is_sent_whole_and_is_not_kept_as_text():
    family, lines = Family("size", "Help."), ["# HELP size Help.", "# TYPE size gauge"]
    tracemalloc.start()
    for number in range(5001):
        family.add_each(label_text(quota=f"équipe-{number}"), {"cpu": number, "memory": 1})
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    for number in range(5001):
        lines.append(f'size{{quota="équipe-{number}",resource="cpu"}} {number}')
        lines.append(f'size{{quota="équipe-{number}",resource="memory"}} 1')
    text = b"".join(family.pieces())
    assert text.decode().splitlines() == lines
    assert kept < len(text) / 3
