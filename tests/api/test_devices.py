"""Pods and nodes, read together with DRA's objects."""

import random

import pytest

from quotagate.api.devices.expressions import Expression, version
from quotagate.api.objects import NodeObject, PodObject, typed
from quotagate.api.related import KINDS
from quotagate.common.errors import InputError
from quotagate.sandbox.devices import DRIVER
from quotagate.settings.build import build_reader
from tests.support.manifests.claimed import (
    DEVICES,
    attribute,
    bound_volume,
    claim,
    device_class,
    from_template,
    mounting,
    option,
    resource_slice,
    template,
    using_claim,
)
from tests.support.manifests.written import node, pod, settings

GPU = "nvidia.com/gpu"
NODES = ("small", "large")


class World:
    """Two nodes: `small` has 4 A100, and `large` 8 H100."""

    def __init__(self, *manifests):
        self.reader = build_reader(settings())
        slices = resource_slice("small", 4, model="A100"), resource_slice("large", 8, model="H100")
        self.store(device_class(), *slices, *manifests)

    def store(self, *manifests, gone=False):
        for each in manifests:
            kind, metadata = each["kind"], each["metadata"]
            key = "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))
            stored = None if gone else typed(each, KINDS[kind].stored_as)
            change = self.reader.related.store(kind, key, stored)
        return change

    def pod(self, requests=None, **spec):
        seen = []
        manifest = typed(pod("p", "default", requests or {}, **spec), PodObject)
        read = self.reader.pod(manifest, seen.append)
        self.notes = seen[0].notes
        return read

    def node(self, name, allocatable=None, **options):
        return self.reader.node(typed(node(name, allocatable or {}, **options), NodeObject))[0]

    def asking(self, *options):
        self.store(template("t", *options))
        return self.pod(**from_template("t"))


def nodes_for(read):
    return [name for name in NODES if read.placement.allows(name, {"disk": name}, ())]


def test_a_template_is_charged_to_each_pod_and_slices_give_nodes_their_devices():
    world = World()
    read = world.asking(3)
    assert read.requests == read.charge == {DEVICES: 3}
    assert (read.veto, read.placement.unmodelled, world.notes) == (None, (), [])
    assert [world.node(name).allocatable for name in NODES] == [{DEVICES: 4}, {DEVICES: 8}]


def test_a_class_serves_its_extended_resource_unless_a_device_plug_in_does():
    world = World(device_class(extended=GPU))
    assert world.node("large").allocatable == {GPU: 8}
    assert world.node("large", {GPU: 0}).allocatable == {GPU: 8}
    assert world.node("large", {GPU: 6}).allocatable == {GPU: 6}
    assert world.asking(2).charge == {GPU: 2}
    by_class = {f"deviceclass.resource.kubernetes.io/{DRIVER}": 2, GPU: 1}
    assert world.pod(by_class).charge == {GPU: 3}


def test_a_named_claim_is_shared_and_counts_once_in_a_pod():
    entries = [{"name": name, "resourceClaimName": "c"} for name in "xy"]
    read = World(claim("c", 2)).pod(resourceClaims=entries)
    assert read.charge == {}
    assert read.shared_claims == (("default/c", {DEVICES: 2}, {DEVICES: 2}, ()),)


@pytest.mark.parametrize(
    ("options", "requests", "charge"),
    [(["All"], 4, 8), ([4, 2], 2, 4), ([16, 2], 2, 2), ([option(2, of="absent"), 1], 1, 1)],
)
def test_a_claim_of_unknown_size_is_charged_its_worst_case(options, requests, charge):
    world = World()
    read = world.asking(*options)
    assert (read.requests, read.charge) == ({DEVICES: requests}, {DEVICES: charge})
    said = [note.rpartition("worst case until then: ")[2] for note in world.notes]
    assert said == ([f"{DEVICES}={charge}"] if charge != requests else [])


def test_an_allocated_claim_is_charged_what_it_got_and_fills_overlapping_classes():
    made = claim("p-gpu-x", 8, 2)
    made["metadata"]["ownerReferences"] = [{"kind": "Pod", "name": "p"}]
    given = {"request": "gpus/choice-1", "driver": DRIVER, "pool": "large"}
    results = [given | {"device": f"gpu-{index}"} for index in (0, 5)]
    made["status"] = {"allocation": {"devices": {"results": results}}}
    world = World(made, device_class("first", "example.com/first", f"{attribute('index')} < 2"))
    names = [{"name": "gpu", "resourceClaimName": "p-gpu-x"}]
    status = {"phase": "Running", "resourceClaimStatuses": names}
    read = world.pod(node="large", status=status, **from_template("deleted-since"))
    assert read.charge == {DEVICES: 2}
    assert read.requests == {DEVICES: 2, "example.com/first": 1}
    assert (read.veto, world.notes) == (None, [])


def test_admin_access_is_free_but_needs_a_node_with_the_devices():
    read = World().asking(option(6, adminAccess=True))
    assert (read.charge, read.requests, nodes_for(read)) == ({}, {}, ["large"])


def test_a_pod_waits_for_what_is_missing():
    world = World()
    assert world.pod(**from_template("t")).veto == "its ResourceClaimTemplate t does not exist"
    assert world.pod(**using_claim("c")).veto == "its ResourceClaim c does not exist"
    assert world.asking(option(of="tpu")).veto == "its DeviceClass tpu does not exist"


def test_with_no_dra_api_a_pod_is_let_through_and_warned():
    world = World()
    world.reader.related.has_devices = False
    read = world.pod(**using_claim("c"))
    assert (read.veto, read.placement.unmodelled) == (None, ("resource claims",))
    assert "not charged" in world.notes[0]


@pytest.mark.parametrize(
    ("expression", "nodes"),
    [
        (f'{attribute("model")} == "H100"', ["large"]),
        (f'{attribute("model")}.lowerAscii().matches("^a\\\\d+$")', ["small"]),
        (f'{attribute("model")} in ["A100", "H100"]', ["small", "large"]),
        (f'["A100"].exists(m, m == {attribute("model")})', ["small"]),
        (f'cel.bind(g, device.attributes["{DRIVER}"], g.index > 5)', ["large"]),
        (f"{attribute('?absent')}.orValue(1) == 1", ["small", "large"]),
        ('!has(device.attributes["other.example.com"].model)', ["small", "large"]),
        (f"{attribute('absent')} == 1", []),
    ],
)
def test_selectors_say_which_nodes_will_do(expression, nodes):
    read = World().asking(option(1, expression))
    assert (nodes_for(read), read.charge) == (nodes, {DEVICES: 1})
    assert "device selectors" not in read.placement.unmodelled


def test_selectors_compare_quantities_and_versions():
    large = resource_slice("large", 8)
    for device in large["spec"]["devices"]:
        device["capacity"] = {"memory": {"value": "80Gi"}}
        device["attributes"]["example.com/cuda"] = {"version": "12.10.0"}
    world = World(large)
    memory, cuda = f'device.capacity["{DRIVER}"].memory', 'device.attributes["example.com"].cuda'
    for expression, nodes in {
        f'{memory}.compareTo(quantity("80G")) > 0': ["large"],
        f'{memory} == quantity("81920Mi")': ["large"],
        f'{memory}.isLessThan(quantity("80Gi"))': [],
        f'{cuda}.isGreaterThan(semver("12.9.1")) && {cuda}.minor() == 10': ["large"],
    }.items():
        assert nodes_for(world.asking(option(1, expression))) == nodes, expression


def test_versions_sort_as_semver_says():
    names = "0.9.9 1.0.0-2 1.0.0-10 1.0.0-a 1.0.0-a.1 1.0.0-a.b 1.0.0-ab 1.0.0 1.10.0"
    values = list(map(version, names.split()))
    assert values == sorted(set(values))


@pytest.mark.parametrize(
    "expression",
    [
        "true" + " && true" * 300,
        "[1].all(a, [1].all(b, true))",
        "cel.bind(a, 'x', cel.bind(b, a + a, b == ''))",
        "cel.bind(a, [1], cel.bind(b, [a, a], cel.bind(c, [b, b], c == c)))",
        "'aa'.replace('', 'aaaa') == ''",
        "'a'.matches('\\\\pL{400}')",
        "'a'.matches('a\\x7b400}')",
        "'a'.matches(device.driver)",
        "matches('a', 'a{900}')",
        "r'\\' == 'a'.replace('', '') || '' == '\\''",
        "(" * 100 + "true" + ")" * 100,
        "device.driver ==",
    ],
)
def test_a_costly_or_broken_selector_is_not_run_and_changes_no_charge(expression):
    world = World()
    read = world.asking(option(2, expression))
    assert (read.charge, nodes_for(read)) == ({DEVICES: 2}, list(NODES))
    assert read.placement.unmodelled == ("device selectors",)
    assert "assumed to match its whole class" in world.notes[0]


def test_work_on_a_tenants_selectors_is_bounded(monkeypatch):
    runs, matches = [], Expression.matches
    world = World(*(resource_slice(f"n{n}", 2, uuid=str(n)) for n in range(400)))
    world.asking(1)
    monkeypatch.setattr(Expression, "matches", lambda *given: runs.append(1) or matches(*given))
    assert world.asking(option(1, f'{attribute("model")} == "H100"')).placement.unmodelled == ()
    assert len(runs) == 3
    assert world.asking(option(1, f'{attribute("uuid")} == "7"')).placement.unmodelled == ()
    assert len(runs) == 6
    world.asking(option(1, f'{attribute("uuid")}.endsWith("7")'))
    assert "too many kinds of device" in world.notes[0]
    assert len(runs) < 200
    world.asking(option(1, *(f"{n} > 0" for n in range(9))))
    assert "more than 8 selectors" in world.notes[0]


def test_any_text_compiles_or_is_refused_in_words():
    rng = random.Random(0)
    parts = [*"()[].,'\"\\?:!<\0\n", "device", "matches", "exists", "1", "é", "&&", "quantity"]
    compiled = 0
    for _ in range(1500):
        text = "".join(rng.choices(parts, k=rng.randint(0, 6)))
        try:
            expression = Expression(text, trusted=False)
        except InputError as error:
            assert str(error)
        else:
            compiled += 1
            assert expression.matches({"attributes": {}, "capacity": {}}) in (True, False)
    assert compiled


def test_a_class_with_a_selector_that_cannot_be_read_says_so():
    change = World().store(device_class("odd", None, "url('x') == 1"))
    assert change.problem.startswith("spec.selectors[1] is assumed to match every device")


def test_only_a_pools_newest_generation_counts():
    newer = resource_slice("large", 3)
    newer["metadata"]["name"] = "newer"
    newer["spec"]["pool"]["generation"] = 2
    world = World(newer)
    assert world.node("large").allocatable == {DEVICES: 3}
    assert world.store(newer, gone=True).nodes == {"large"}
    assert world.node("large").allocatable == {DEVICES: 8}


def test_devices_on_the_network_are_usable_from_many_nodes_and_counted_once():
    shared = resource_slice("net", 5)
    del shared["spec"]["nodeName"]
    shared["spec"]["allNodes"] = True
    world = World(shared)
    world.reader.related.catalog.anchor = "large"
    small, large = map(world.node, NODES)
    assert (small.allocatable, small.capacity) == ({DEVICES: 9}, {DEVICES: 4})
    assert (large.allocatable, large.capacity) == ({DEVICES: 13}, None)


def test_a_bound_volume_confines_its_pod():
    volume, bound = bound_volume("v", "disk", ["small"])
    world = World()
    assert world.pod(**mounting("v")).placement.unmodelled == ("unbound volumes",)
    world.reader.related.has_volumes = True
    assert world.pod(**mounting("v")).veto == "its PersistentVolumeClaim v does not exist"
    world.store(volume, bound)
    read = world.pod(**mounting("v"))
    assert (nodes_for(read), read.placement.unmodelled) == (["small"], ())


def test_a_false_attribute_is_not_taken_for_a_zero_beside_it():
    large = resource_slice("large", 8)
    for device in large["spec"]["devices"]:
        device["attributes"] = {"numa": {"int": 0}, "mig": {"bool": False}}
    read = World(large).asking(option(1, f"{attribute('mig')} == false"))
    assert nodes_for(read) == ["large"]


@pytest.mark.parametrize(
    "expression",
    [
        f'{attribute("model")} == "H100" // the newer card',
        f'// "A100" is too slow\n{attribute("model")} in ["H100", "H200"]',
        f'{attribute("model")}.includes("H100")',
        f'quantity("2Ki").asInteger() == 2048 && {attribute("model")} != "A100"',
        f'semver("v8.0", true).major() == 8 && {attribute("model")} == "H100"',
    ],
)
def test_further_forms_of_selector_choose_their_nodes(expression):
    read = World().asking(option(1, expression))
    assert (nodes_for(read), read.placement.unmodelled) == (["large"], ())
