"""The dashboard, and Grafana's, on a cluster where one team has reclaimed from another."""

import json
import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import promql_parser
import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from quotagate.kube.resources import QUOTA_POLICIES, SERVICES
from quotagate.sandbox.processes import free_port
from tests.support import browsing
from tests.support.browsing import quota_row
from tests.support.cluster.harness import Cluster
from tests.support.cluster.objects import Q
from tests.support.cluster.policies import manifest
from tests.support.cluster.waiting import wait_for
from tests.support.paths import ROOT

browser, page = browsing.browser, browsing.page

GRAFANA = ROOT / "charts/grafana/quotagate.json"
VARIABLES = {"$quota": ".+", "$resource": "cpu", "$__rate_interval": "1m", "$__range": "6h"}


@pytest.fixture(scope="module")
def scene(shared_plane):
    with closing(Cluster(*shared_plane)) as cluster:
        cluster.node(cpu=8)
        cluster.quota("lab", 8, 8, is_parent=True, annotations={Q + "runtime": '{"cpu":"5"}'})
        # Only a runtime that Koordinator wrote is compared, and the leader is about to replace it.
        shadow = cluster.serve("--shadow")
        wait_for(lambda: shadow.metric("quotagate_shadow_runtime_difference", quota="lab"))
        beside_koordinator = shadow.get("/metrics")
        leader = cluster.serve("--usage-interval", "1s")
        follower = cluster.serve(wait=False)
        cluster.quota("owner", 6, 8, parent="lab")
        cluster.quota("borrower", 2, 8, parent="lab")
        policy = manifest("owner", budget={"period": "month", "hours": {"cpu": 1000}})
        policy["metadata"]["namespace"] = cluster.get_quota("owner")["metadata"]["namespace"]
        cluster.create(QUOTA_POLICIES, policy)
        cluster.pods("batch", 8, "borrower")
        cluster.wait_running("batch", 8)
        cluster.pod("urgent", "owner", cpu=2)
        cluster.wait_running("urgent")
        follower.wait_ready()
        cluster.pod("late", "borrower")
        cluster.wait_reason("late")
        yield SimpleNamespace(
            cluster=cluster,
            leader=leader,
            follower=follower,
            shadow=shadow,
            beside_koordinator=beside_koordinator,
        )


@pytest.mark.parametrize("role", ["leader", "follower"])
def test_every_replica_shows_the_tree_the_waits_the_evictions_and_usage(page, scene, role):
    url, loaded = getattr(scene, role).url, []
    page.on("request", lambda request: loaded.append((request.method, request.url)))
    wait_for(lambda: scene.leader.metric("quotagate_usage_resource_seconds_total", quota="owner"))
    response = page.goto(url)
    expect(page.locator("#role")).to_have_text(role)
    expect(quota_row(page, "borrower")).to_contain_text("6 used")
    expect(quota_row(page, "borrower")).to_contain_text("min 2 · max 8 · runtime 6 · request 7")
    expect(quota_row(page, "borrower").locator("i.borrowed")).to_have_attribute(
        "style", "width: 75%;"
    )
    expect(page.locator("#waiting")).to_contain_text(scene.cluster.condition("late")["message"])
    expect(page.locator("#evictions li")).to_contain_text(["default/urgent"] * 2)
    expect(quota_row(page, "borrower")).to_contain_text("borrows 4")
    expect(quota_row(page, "owner")).to_contain_text("lends 4")
    quota_row(page, "owner").click()
    expect(page.locator("#usage-title")).to_have_text("Usage of owner")
    expect(page.locator("#usage-note")).to_contain_text("guaranteed and 0 borrowed hours")
    expect(page.locator("#problem")).to_be_hidden()
    assert "default-src 'none'" in response.headers["content-security-policy"]
    assert all(method == "GET" and address.startswith(url) for method, address in loaded)


def test_the_page_follows_the_cluster_and_says_when_it_cannot(page, scene):
    page.goto(scene.leader.url)
    expect(quota_row(page, "lab")).to_be_visible()
    scene.cluster.quota("newcomer", 0, 3)
    expect(quota_row(page, "newcomer")).to_contain_text("max 3")
    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("quotagate does not answer")
    expect(quota_row(page, "newcomer")).to_be_visible()


def test_a_stopped_replica_is_noticed_in_view_however_far_the_page_is_scrolled(page, scene):
    page.set_viewport_size({"width": 390, "height": 400})
    page.goto(scene.follower.url)
    expect(page.locator("#evictions li")).to_have_count(2)
    page.locator("#evictions li").last.scroll_into_view_if_needed()
    scene.follower.pause()
    try:
        # Sooner than a request times out, which would show it too.
        expect(page.locator("#problem")).to_be_in_viewport(timeout=20_000)
        expect(page.locator("#problem")).to_contain_text(re.compile(r"not answer.* \d+s old"))
        expect(page.locator("h1")).not_to_be_in_viewport()
    finally:
        scene.follower.resume()
    expect(page.locator("#problem")).to_be_hidden()


def test_a_shadow_shows_what_it_would_have_done(page, scene):
    page.goto(scene.shadow.url)
    expect(page.locator("#role")).to_contain_text("nothing is enforced")
    expect(page.locator("#findings li").filter(has_text="Pod default/late")).to_contain_text(
        "would gate"
    )
    # The runtimes on the quotas are the leader's, and Koordinator has never run.
    expect(page.locator("#runtimes")).to_be_hidden()
    expect(page.locator("#usage")).to_be_hidden()
    page.get_by_role("searchbox").fill("lab")
    expect(page.locator("#shadow-scope")).to_contain_text("lab")
    expect(page.locator("#findings")).to_contain_text("Pod default/late")
    page.get_by_role("searchbox").fill("owner")
    expect(page.locator("#findings")).not_to_contain_text("Pod default/late")


def test_the_command_prints_a_url_that_answers_or_says_what_is_wrong(scene):
    run = scene.cluster.quotagate
    assert run("dashboard", scene.leader.http.address).stdout == f"{scene.leader.url}/\n"
    for arguments, cause in (([f"127.0.0.1:{free_port()}"], "nothing answers"), ([], "no Service")):
        failed = run("dashboard", *arguments, check=False)
        assert (failed.returncode, cause in failed.stderr) == (2, True)


def test_the_command_has_kubectl_forward_a_port_until_it_is_stopped(scene, tmp_path):
    """The sandbox has no kubelet to forward through, so a script stands in for kubectl."""
    ports = [{"name": "http", "port": 8080}]
    metadata = {"name": "quotagate", "namespace": "quotagate-system"}
    scene.cluster.create(SERVICES, {"metadata": metadata, "spec": {"ports": ports}})
    kubectl = tmp_path / "kubectl"
    kubectl.write_text(
        f'#!/bin/sh\necho $$ "$@" > {tmp_path}/call\n'
        "echo 'Forwarding from 127.0.0.1:4321 -> 8080'\nexec sleep 60\n"
    )
    kubectl.chmod(0o755)
    own = {"PATH": f"{tmp_path}:{os.defpath}", "KUBECONFIG": str(scene.cluster.plane.kubeconfig)}
    command = [sys.executable, "-m", "quotagate", "dashboard", "--port", "4321"]
    with subprocess.Popen(command, env=os.environ | own, stdout=subprocess.PIPE, text=True) as it:
        printed = it.stdout.readline()
        it.terminate()
    pid, *arguments = (tmp_path / "call").read_text().split()
    assert (printed, it.returncode) == ("http://127.0.0.1:4321/\n", 0)
    assert arguments[:2] == ["--namespace=quotagate-system", "port-forward"]
    assert arguments[-2:] == ["service/quotagate", "4321:http"]
    wait_for(lambda: not Path(f"/proc/{pid}").exists())


def grafana_queries():
    """Each query, with the labels that its result must have."""
    dashboard = json.loads(GRAFANA.read_text())
    for variable in dashboard["templating"]["list"]:
        if found := re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]):
            yield found[1], {found[2]}
    for target in (target for panel in dashboard["panels"] for target in panel["targets"]):
        query = re.sub(r"\$\w+", lambda found: VARIABLES[found[0]], target["expr"])
        yield query, set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"]))


def labels_of(node, samples):
    """The labels of an expression's result. Asserts that all it selects and groups by is there."""
    if isinstance(node, promql_parser.VectorSelector):
        found = [each for each in samples if each.name == node.name]
        for matcher in node.matchers.matchers:
            found = [
                s for s in found if re.fullmatch(matcher.value, s.labels.get(matcher.name, ""))
            ]
        assert found, f"nothing matches {node}"
        return set(found[0].labels)
    fields = [getattr(node, name, None) for name in ("expr", "lhs", "rhs", "vector_selector")]
    parts = [*filter(None, fields), *getattr(node, "args", ())]
    labels = set().union(*(labels_of(part, samples) for part in parts))
    if isinstance(node, promql_parser.AggregateExpr) and str(node.op) != "topk":
        kept = set(node.modifier.labels if node.modifier else ())
        assert kept <= labels, f"{node} groups by a label that is not there"
        return kept
    return labels


def test_every_grafana_query_selects_series_that_are_really_emitted(scene):
    def all_match():
        scrapes = [replica.get("/metrics") for replica in (scene.leader, scene.shadow)]
        scrapes.append(scene.beside_koordinator)
        families = [each for text in scrapes for each in text_string_to_metric_families(text)]
        samples = [sample for family in families for sample in family.samples]
        for query, wanted in grafana_queries():
            assert wanted <= labels_of(promql_parser.parse(query), samples), query
        return True

    wait_for(all_match)
