"""One GPU is one GPU, by any name."""

import json
import random

import pytest

from quotagate.api.gpus import mig
from tests.support.commands import plan, run, saved
from tests.support.manifests import cards
from tests.support.manifests.cards import A100, GPU, HAMI_HALF, KAI_HALF, KOORDINATOR_HALF, MIG_HALF
from tests.support.manifests.claimed import claim, from_template, option, template, using_claim
from tests.support.manifests.things import thing
from tests.support.manifests.written import node, pod, quota

HAMI = node("n", {GPU: 20}, annotations=cards.hami_register(81920, 81920))
KAI = {"schedulerName": "kai-scheduler"}
MIG_CLASS = "mig.nvidia.com"


def team(name="a", least=0, most=1):
    return quota(name, {GPU: least}, {GPU: most})


def asking(name, requests=None, annotations=None, namespace="a", **spec):
    return pod(name, namespace, requests or {}, metadata={"annotations": annotations or {}}, **spec)


def names(outcome, what):
    return sorted(each["pod"].split("/")[1] for each in outcome[what])


def request_of(nodes, asker, *flags):
    return plan([*nodes, team(most=100), asker], *flags)["quotas"]["a"]["request"][GPU]


def dra(*devices, **spec):
    classes = cards.nvidia_class("gpu", GPU), cards.nvidia_class("mig")
    return [node("n", {"cpu": 9}), *classes, cards.nvidia_slice("n", devices, **spec)]


def allocated(name, device, of=cards.NVIDIA, namespace="a", **given):
    made = claim(name, option(of=of), namespace=namespace)
    result = {"request": "gpus", "driver": cards.NVIDIA, "pool": "n", "device": device, **given}
    return made | {"status": {"allocation": {"devices": {"results": [result]}}}}


HALVES = {
    "MIG, mixed": (node("n", {MIG_HALF: 8}, labels=A100), {"requests": {MIG_HALF: 1}}),
    "MIG, single": (
        node("n", {GPU: 8}, labels={"nvidia.com/gpu.product": "A100-SXM4-80GB-MIG-3g.40gb"}),
        {"requests": {GPU: 1}},
    ),
    "time-slicing": (
        node("n", {GPU: 8}, labels={"nvidia.com/gpu.replicas": "2"}),
        {"requests": {GPU: 1}},
    ),
    "MPS, renamed": (
        node("n", {f"{GPU}.shared": 8}, labels={"nvidia.com/gpu.replicas": "2"}),
        {"requests": {f"{GPU}.shared": 1}},
    ),
    "HAMi": (HAMI, {"requests": HAMI_HALF}),
    "Koordinator": (
        node("n", dict.fromkeys(KOORDINATOR_HALF, 400)),
        {"requests": KOORDINATOR_HALF | {"koordinator.sh/gpu.shared": 1}},
    ),
    "KAI": (node("n", {GPU: 4}), {"annotations": KAI_HALF, **KAI}),
    "KAI, by memory": (
        node("n", {GPU: 4}, labels=A100),
        {"annotations": {"gpu-memory": "40960"}, **KAI},
    ),
}


@pytest.mark.parametrize("way", HALVES)
def test_two_of_four_halves_start_under_a_max_of_one_in_the_gpus_flavor(way):
    machine, half = HALVES[way]
    machine = json.loads(json.dumps(machine))
    machine["metadata"]["labels"]["model"] = "a100"
    spec = {"resource": GPU, "nodeLabels": {"model": "a100"}}
    flavor = thing("quotagate.io/v1alpha1", "Flavor", "a100", spec)
    outcome = plan([machine, flavor, team(), *(asking(f"p{n}", **half) for n in range(4))])
    assert names(outcome, "start") == ["p0", "p1"]
    assert outcome["quotas"]["a"]["request"] == {GPU: 2, "flavor.quotagate.io/a100": 2}


def test_a_whole_amount_is_an_integer_in_json_and_a_part_a_decimal():
    given = [HAMI, team(most=2), asking("half", HAMI_HALF, node="n")]
    printed = run("tree", "-f", "-", "-o", "json", given=given).stdout
    assert f'"{GPU}": 0.5' in printed and f'"{GPU}": 2\n' in printed
    assert "0.5" in run("tree", "-f", "-", given=given).stdout


@pytest.mark.parametrize(
    ("product", "profile", "share"),
    [
        ("NVIDIA-A100-SXM4-80GB", "1g.10gb", 0.142),
        ("NVIDIA-A100-SXM4-40GB", "1g.10gb", 0.25),
        ("NVIDIA-A100-SXM4-80GB", "4g.40gb", 0.571),
        ("NVIDIA-A30", "1g.6gb", 0.25),
        ("NVIDIA-H200", "3g.71gb", 0.5),
        ("NVIDIA-H100-NVL", "7g.94gb", 1),
        ("NVIDIA-A100-SXM4-40GB", "1c.3g.20gb", 0.166),
        ("", "3g.40gb", 0.5),
    ],
)
def test_a_mig_slice_is_the_larger_of_its_shares_of_memory_and_compute(product, profile, share):
    assert mig.share_of(profile, mig.card_size(product)) == share


@pytest.mark.parametrize("seed", range(25))
def test_a_card_in_equal_parts_costs_at_most_one_and_no_part_is_free(seed):
    rng = random.Random(seed)
    parts, memory = rng.randint(2, 40), rng.choice([15360, 24576, 81559])
    labels = {"nvidia.com/gpu.memory": str(memory)}
    percent = 100 // parts
    machine, each = rng.choice(
        [
            (
                node("n", {GPU: parts}, labels={"nvidia.com/gpu.replicas": str(parts)}),
                {"requests": {GPU: 1}},
            ),
            (
                node("n", {GPU: 10}, annotations=cards.hami_register(memory)),
                {
                    "requests": {
                        GPU: 1,
                        "nvidia.com/gpumem": memory // parts,
                        "nvidia.com/gpucores": percent,
                    }
                },
            ),
            (node("n", {"koordinator.sh/gpu": 100}), {"requests": {"koordinator.sh/gpu": percent}}),
            (node("n", {GPU: 1}), {"annotations": {"gpu-fraction": f"{1 / parts:.6f}"}, **KAI}),
            (
                node("n", {GPU: 1}, labels=labels),
                {"annotations": {"gpu-memory": str(memory // parts)}, **KAI},
            ),
        ]
    )
    outcome = plan([machine, team(), *(asking(f"p{n}", **each) for n in range(parts))])
    assert len(outcome["start"]) == parts
    assert 0.5 < outcome["quotas"]["a"]["request"][GPU] <= 1


def test_a_pod_pays_the_most_that_it_could_get_until_it_has_a_node():
    sliced = node("sliced", {GPU: 8}, labels={"nvidia.com/gpu.replicas": "4"})
    nodes = [sliced, node("whole", {GPU: 8})]
    assert request_of(nodes, asking("p", {GPU: 2})) == 2
    assert request_of(nodes, asking("p", {GPU: 2}, node="sliced")) == 0.5
    assert (
        request_of(nodes, asking("p", {GPU: 2}, nodeSelector=sliced["metadata"]["labels"])) == 0.5
    )


@pytest.mark.parametrize(
    ("asker", "charged"),
    [
        (asking("p", {GPU: 2, "nvidia.com/gpumem-percentage": 1}, node="plain"), 2),
        (asking("p", {GPU: 2}, {"gpu-fraction": "0.01"}, **KAI), 2.01),
        (asking("p", {GPU: 1, "nvidia.com/gpucores": 1}), 1),
        (asking("p", {GPU: 1, "nvidia.com/gpumem": 1, "nvidia.com/gpucores": 90}), 0.9),
        (asking("p", {"koordinator.sh/gpu": 200, "koordinator.sh/gpu.shared": 1}), 2),
        (
            asking("p", None, {"gpu-fraction": "1e-9", "gpu-fraction-num-devices": "2"}, **KAI),
            0.002,
        ),
        (
            asking(
                "p",
                {GPU: 1, "nvidia.com/gpumem-percentage": 1},
                initContainers=[{"name": "whole", "resources": {"limits": {GPU: 1}}}],
            ),
            1.01,
        ),
    ],
)
def test_no_way_of_asking_makes_a_card_cheaper_than_what_the_pod_gets(asker, charged):
    assert request_of([HAMI, node("plain", {GPU: 8})], asker) == charged


@pytest.mark.parametrize("text", ["half", "0,5", "-1", "0", ""])
def test_a_fraction_that_cannot_be_read_is_a_whole_card_and_says_so(text):
    given = [node("n", {GPU: 4}), team(), asking("p", None, {"gpu-fraction": text}, **KAI)]
    assert plan(given)["quotas"]["a"]["request"][GPU] == 1
    said = run("plan", "-", given=given).stderr
    assert "annotation gpu-fraction" in said and "charged for whole cards" in said


@pytest.mark.parametrize(
    "machine",
    [
        node("n", {GPU: 4}, labels={"nvidia.com/gpu.replicas": "four"}),
        node("n", {GPU: 4}, annotations={"hami.io/node-nvidia-register": "[{"}),
    ],
)
def test_a_node_that_cannot_be_read_has_whole_cards_and_says_so(machine):
    assert request_of([machine], asking("p", {GPU: 1})) == 1
    assert "count as whole cards" in run("plan", "-", given=[machine, team()]).stderr


def test_hamis_memory_counts_for_each_card_where_a_quota_names_it():
    memory = "nvidia.com/gpumem"
    limited = quota("a", {memory: 0}, {memory: 10**6})
    for asked, mebibytes in (({GPU: 2, memory: 10000}, 20000), ({GPU: 2}, 2 * 81920)):
        outcome = plan([HAMI, limited, asking("p", asked)])
        assert outcome["quotas"]["a"]["request"][memory] == mebibytes


def test_what_another_scheduler_manages_and_no_node_reports_is_left_to_it():
    given = [node("n", {GPU: 80}), team(), asking("p", {GPU: 1, "nvidia.com/gpucores": 100})]
    assert names(plan(given), "start") == ["p"]


def test_an_admins_row_makes_another_resource_part_of_a_gpu():
    rows = ("--gpu-fractions", json.dumps([{"whole-card": {"example.com/gib": 80}}]))
    nodes = [node("n", {"example.com/gib": 160})]
    assert request_of(nodes, asking("p", {"example.com/gib": 100}), *rows) == 1.25
    refused = run("plan", "-", "--gpu-fractions", "[{whole-card: {cpu: 1}}]", given=nodes)
    assert "entry 1: whole-card: 'cpu' is not the name of an extended resource" in " ".join(
        refused.stderr.replace('"', "'").split()
    )


def test_a_reclaim_for_a_whole_card_takes_the_slices_of_one():
    quarter = {GPU: 1, "nvidia.com/gpumem-percentage": 25}
    slices = [
        asking(f"on-{card}-{n}", quarter, cards.given_by_hami(card), "b", node="n")
        for n in range(2)
        for card in range(2)
    ]
    outcome = plan([HAMI, team(least=1), team("b", most=9), *slices, asking("owner", {GPU: 1})])
    assert names(outcome, "start") == ["owner"]
    assert names(outcome, "go") in (["on-0-0", "on-0-1"], ["on-1-0", "on-1-1"])


def test_two_half_free_cards_do_not_hold_a_larger_part():
    there = [asking(f"on-{n}", HAMI_HALF, cards.given_by_hami(n), node="n") for n in range(2)]
    large = asking("large", {GPU: 1, "nvidia.com/gpumem-percentage": 60})
    (waiting,) = plan([HAMI, team(most=9), *there, large])["wait"]
    assert "no single card has room for it" in waiting["message"]


def test_kais_reservation_pod_is_not_counted_beside_those_that_share_its_card():
    labels = {"labels": {"runai-gpu-group": "g"}}
    holder = pod("holder", "kai-resource-reservation", {GPU: 1}, node="n", metadata=labels)
    first = pod("first", "a", {}, node="n", metadata=labels | {"annotations": KAI_HALF}, **KAI)
    given = [node("n", {GPU: 1}), team(), holder, first, asking("second", None, KAI_HALF, **KAI)]
    assert names(plan(given), "start") == ["second"]


@pytest.mark.parametrize(
    ("policy", "asked", "charged"),
    [
        ({}, "20Gi", 0.25),
        ({}, None, 1),
        ({"default": "10Gi", "validValues": ["10Gi", "40Gi"]}, None, 0.125),
        ({"default": "10Gi", "validValues": ["10Gi", "40Gi"]}, "11Gi", 0.5),
        ({"default": "0", "validRange": {"min": "0", "step": "8Gi"}}, "1Gi", 0.1),
        ({"default": "0", "validRange": {"min": "0"}}, None, 0.001),
    ],
)
def test_a_claim_pays_for_the_capacity_that_the_scheduler_will_give_it(policy, asked, charged):
    size = {"capacity": {"requests": {"memory": asked}}} if asked else {}
    wanted = template("t", option(of=cards.NVIDIA, **size), namespace="a")
    cluster = [*dra(cards.shareable("gpu-0", **policy)), wanted]
    assert request_of(cluster, asking("p", **from_template("t"))) == charged


def test_a_partition_is_part_of_its_card_and_keeps_the_whole_one_from_others():
    cluster = [*dra()[:-1], cards.partitioned("n", 1), team(least=1), team("b")]
    held = allocated("half", "mig-0-1", MIG_CLASS, "b")
    borrower = asking("borrower", namespace="b", node="n", **using_claim("half"))
    whole = template("t", option(of=cards.NVIDIA), namespace="a")
    outcome = plan([*cluster, held, borrower, whole, asking("owner", **from_template("t"))])
    assert outcome["quotas"]["b"]["used"][GPU] == 0.5
    assert (names(outcome, "start"), names(outcome, "go")) == (["owner"], ["borrower"])


def test_mig_slices_that_exist_already_count_toward_the_gpu_and_are_fitted_by_profile():
    cluster = dra(cards.device("large", "mig", "3g.40gb"), cards.device("small", "mig", "1g.10gb"))
    of_profile = f"device.attributes['{cards.NVIDIA}'].profile == '3g.40gb'"
    large = template("t", option(1, of_profile, of=MIG_CLASS), namespace="a")
    pods = [asking(f"p{n}", **from_template("t")) for n in range(2)]
    outcome = plan([*cluster, team(most=9), large, *pods])
    assert (names(outcome, "start"), outcome["quotas"]["a"]["request"][GPU]) == (["p0"], 1)


@pytest.mark.parametrize("tolerates", [False, True])
def test_a_tainted_device_is_not_free_unless_the_claim_tolerates_it(tolerates):
    failed = cards.device("gpu-1", taints=[{"key": "gpu.nvidia.com/xid", "effect": "NoSchedule"}])
    tolerations = [{"operator": "Exists"}] * tolerates
    wanted = template("t", option(of=cards.NVIDIA, tolerations=tolerations), namespace="a")
    there = allocated("c", "gpu-0"), asking("there", node="n", **using_claim("c"))
    given = [*dra(cards.device("gpu-0"), failed), team(most=9), wanted, *there]
    assert names(plan([*given, asking("p", **from_template("t"))]), "start") == ["p"] * tolerates


def test_validate_names_the_quotas_whose_use_changes_with_the_upgrade():
    stored = team() | {"status": {"used": {GPU: "0"}}}
    running = asking("p", {MIG_HALF: 3}, node="n")
    said = run("validate", "-", given=[node("n", {MIG_HALF: 8}), stored, running]).output
    assert f"its use of {GPU} goes from 0 to 1.5, above its max of 1" in " ".join(said.split())


def test_simulate_replays_parts_of_cards(tmp_path):
    trace = tmp_path / "trace.csv"
    rows = "".join(f"j{n},a,0,3600,0.5\n" for n in range(4))
    trace.write_text(f"name,quota,submit,duration,{GPU}\n{rows}")
    flags = ("--quotas", saved(tmp_path / "quotas.json", [team(least=1)]), "--capacity", f"{GPU}=1")
    result = json.loads(run("simulate", trace, *flags, "-o", "json").stdout)
    assert (result["waited"], result["resource_hours"]) == (2, {GPU: 2.0})


def test_simulate_counts_a_column_of_slices_toward_the_gpus_and_proposes_parts(tmp_path):
    trace, proposal = tmp_path / "trace.csv", tmp_path / "proposal.yaml"
    rows = "".join(f"j{n},{'ab'[n % 2]},0,3600,1\n" for n in range(4))
    trace.write_text(f"name,quota,submit,duration,{MIG_HALF}\n{rows}")
    done = run("simulate", trace, "--capacity", f"{GPU}=1", "--propose", proposal, "-o", "json")
    result = json.loads(done.stdout)
    assert (result["waited"], result["resource_hours"][GPU]) == (2, 2.0)
    assert f"{GPU}: 500m" in proposal.read_text()
    trace.write_text(f"name,quota,submit,duration,{GPU}\nj,a,0,60,0.1\n")
    assert "bytes" not in run("simulate", trace).stderr


@pytest.mark.parametrize(
    ("machine", "asker"),
    [
        (HAMI, asking("p", {GPU: 1, "nvidia.com/gpumem": 90000})),
        (HAMI, asking("p", {GPU: 3, "nvidia.com/gpumem": 100})),
        (node("n", {GPU: 2}, labels=A100), asking("p", None, {"gpu-memory": "99999"}, **KAI)),
    ],
)
def test_a_pod_that_needs_a_larger_card_or_more_cards_than_a_node_has_never_fits(machine, asker):
    (wait,) = plan([machine, team(most=9), asker])["wait"]
    assert (wait["reason"], "cards so large" in wait["message"]) == ("NeverFits", True)


def test_import_says_that_slices_count_toward_the_gpus_of_the_same_quota():
    hard = {f"requests.{GPU}": 1, f"requests.{MIG_HALF}": 4}
    native = {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": "r", "namespace": "x"},
    }
    said = run("import", "-", given=[native | {"spec": {"hard": hard}}]).output
    assert "raise it to 3" in " ".join(said.split())
