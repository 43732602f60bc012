"""Starting, stopping and starting again, on whatever the cluster holds by then."""

import json
import time
from base64 import b64decode

import pytest

from quotagate.api.crds import DEFINITIONS
from quotagate.kube import resources as kinds
from quotagate.service.install.authority import Authority
from tests.support.cluster import objects
from tests.support.cluster.objects import Q
from tests.support.cluster.proxy import LOST_REPLY
from tests.support.cluster.readers import is_gated
from tests.support.cluster.waiting import wait_for


def test_after_kill_9_the_books_are_rebuilt_and_max_still_holds(cluster):
    cluster.node()
    serve = cluster.serve()
    cluster.quota("a", 3, 3)
    cluster.pods("a", 6, "a", at_once=1)
    cluster.wait_running("a", 3)
    serve.kill()
    cluster.delete_pod("a-0")
    cluster.wait_gone("a-0")
    serve.restart()
    wait_for(cluster.running, ["a-1", "a-2", "a-3"])
    assert is_gated(cluster.pod("more", "a"))
    cluster.wait_reason("more", "AtMax")
    assert cluster.gated() == ["a-4", "a-5", "more"]
    assert cluster.evictions() == []


def test_a_decorated_pod_is_refunded_in_full_even_once_the_decorator_is_gone(cluster):
    cluster.node()
    surcharge = [{"selector": {"matchLabels": {"sandboxed": "yes"}}, "add": {"cpu": "250m"}}]
    serve = cluster.serve("--surcharges", json.dumps(surcharge))
    cluster.quota("a", 4)
    cluster.pods("a", 2, "a", labels={"sandboxed": "yes"})
    wait_for(lambda: cluster.used("a"), {"cpu": "2500m"})
    cluster.delete_pod("a-0")
    wait_for(lambda: cluster.used("a"), {"cpu": "1250m"})
    serve.restart("--surcharges", "[]")
    cluster.delete_pod("a-1")
    wait_for(lambda: cluster.used("a"), {"cpu": "0"})


def test_a_malformed_quota_stored_during_an_outage_affects_itself_alone(cluster):
    cluster.node()
    cluster.quota("broken", 1, "lots")
    cluster.quota("sound", 1)
    serve = cluster.serve()
    cluster.pod("stuck", "broken")
    cluster.pod("fine", "sound")
    cluster.wait_running("fine")
    cluster.wait_reason("stuck", "BrokenQuota", saying="spec.max")
    wait_for(lambda: cluster.events("broken", "Malformed"))
    assert serve.metric("quotagate_malformed_objects") == 1
    cluster.edit_quota("broken", max=1)
    cluster.wait_running("stuck")
    assert serve.metric("quotagate_malformed_objects") == 0


def test_of_two_quotas_with_one_name_the_other_takes_over_when_one_goes(cluster):
    cluster.node()
    for namespace in ("one", "two"):
        cluster.quota("twin", 1, 1, namespace=namespace, allows=["default"])
    cluster.serve()
    [event] = wait_for(lambda: cluster.events("twin", "Malformed"))
    spare = event["involvedObject"]["namespace"]
    cluster.delete(kinds.ELASTIC_QUOTAS, "twin", "one" if spare == "two" else "two")
    cluster.pod("worker", "twin")
    wait_for(lambda: cluster.used("twin"), {"cpu": "1"})


def test_releases_get_through_throttling_errors_and_lost_replies(cluster, proxy):
    cluster.node()
    cluster.serve("--no-fast-path", kubeconfig=proxy.kubeconfig)
    cluster.quota("a", 4, 4)
    for fault in (LOST_REPLY, 429, 503):
        proxy.fail(fault, "PATCH", "/pods/", times=3)
    cluster.pods("a", 6, "a")
    cluster.wait_running("a", 4)
    wait_for(lambda: cluster.used("a"), {"cpu": "4"})


def test_a_release_that_is_refused_for_good_is_refunded_and_explained(cluster, proxy):
    cluster.node()
    cluster.serve("--no-fast-path", kubeconfig=proxy.kubeconfig)
    cluster.quota("a", 1, 1)
    proxy.fail(403, "PATCH", "/pods/unlucky")
    cluster.pod("unlucky", "a")
    cluster.wait_reason("unlucky", "ReleaseRefused")
    cluster.pod("lucky", "a")
    cluster.wait_running("lucky")


def test_when_an_eviction_is_refused_another_victim_is_found(cluster, proxy):
    cluster.node(cpu=2)
    serve = cluster.serve(kubeconfig=proxy.kubeconfig)
    cluster.quota("a", 1)
    cluster.quota("b", 0)
    cluster.pod("b-cheap", "b", priority=1)
    cluster.pod("b-dear", "b", priority=2)
    cluster.wait_running("b", 2)
    proxy.fail(429, "POST", "/b-cheap/eviction", times=100)
    cluster.pod("owner", "a")
    cluster.wait_running("owner")
    assert cluster.evictions() == ["b-dear"]
    assert serve.metric("quotagate_refused_writes_total", action="evict") == 1


def test_a_recount_repairs_what_a_watch_missed(cluster, proxy):
    cluster.node()
    serve = cluster.serve("--recount-interval", "1s", kubeconfig=proxy.kubeconfig)
    cluster.quota("a", 1, 1)
    cluster.pods("a", 2, "a", at_once=1)
    cluster.wait_reason("a-1")
    proxy.silence_watches()
    cluster.delete_pod("a-0")
    cluster.wait_running("a-1")
    assert serve.metric("quotagate_drift_total") >= 1


def test_a_bare_cluster_gets_everything_with_a_kubeconfig_that_names_no_namespace(cluster):
    cluster.remove_crds()
    cluster.node()
    cluster.serve("--namespace", "brand-new", kubeconfig=cluster.plane.kubeconfig)
    cluster.quota("a", 1, 2)
    cluster.pods("a", 3, "a")
    cluster.wait_running("a", 2)
    wait_for(lambda: cluster.used("a"), {"cpu": "2"})
    header, row = cluster.kubectl("get", "eq").stdout.splitlines()
    assert header.split()[:5] == ["NAME", "MIN", "MAX", "USED", "RUNTIME"]
    assert row.split()[1:5] == ["cpu=1", *["cpu=2"] * 3]
    assert len(cluster.list(kinds.ELASTIC_QUOTAS, "koordinator-system")) == 3
    assert cluster.get(kinds.CRDS, str(kinds.QUOTA_PROFILES))


@pytest.mark.parametrize("subresources", [{}, {"status": {}}])
def test_somebody_elses_crd_is_kept_and_works(cluster, subresources):
    cluster.remove_crds()
    theirs = json.loads(json.dumps(DEFINITIONS[kinds.ELASTIC_QUOTAS]))
    del theirs["metadata"]["labels"], theirs["spec"]["names"]["shortNames"]
    theirs["spec"]["versions"][0] |= {"subresources": subresources, "additionalPrinterColumns": []}
    stored = cluster.create(kinds.CRDS, theirs)
    cluster.node()
    cluster.serve()
    cluster.quota("a", 1)
    cluster.pod("worker", "a")
    wait_for(lambda: (cluster.used("a"), cluster.amounts("a", "runtime")), ({"cpu": "1"},) * 2)
    assert cluster.get(kinds.CRDS, str(kinds.ELASTIC_QUOTAS))["spec"] == stored["spec"]


def test_what_is_deleted_under_us_is_put_back(cluster):
    serve = cluster.serve()
    for resource, name in (
        (kinds.MUTATING_WEBHOOKS, "quotagate"),
        (kinds.VALIDATING_WEBHOOKS, "quotagate"),
        (kinds.CRDS, str(kinds.ELASTIC_QUOTAS)),
    ):
        uid = cluster.get(resource, name)["metadata"]["uid"]
        (cluster.delete_anyway if resource is kinds.CRDS else cluster.delete)(resource, name)

        def replaced(resource=resource, name=name, uid=uid):
            stored = cluster.get(resource, name)
            return stored and stored["metadata"]["uid"] != uid

        wait_for(replaced)
    wait_for(lambda: cluster.kubectl("get", "eq", "-A", check=False).stdout.count("-quota "), 3)
    wait_for(serve.ready)
    assert is_gated(cluster.pod("held", "nowhere"))


def test_it_is_not_ready_while_the_api_server_cannot_reach_the_webhook(cluster):
    # The API server is sent to our own plain HTTP port, which speaks no TLS.
    serve = cluster.serve(wait=False)
    serve.restart(
        *("--webhook-url", f"https://{serve.http.address}"),
        *("--webhook-listen", f"127.0.0.1:{serve.webhook_port}"),
        wait=False,
    )
    wait_for(lambda: serve.http.serves("/serving"))
    wait_for(lambda: b"does not call the webhook" in serve.http.request("GET", "/readyz")[1])
    assert not serve.ready()


def test_it_will_not_guess_how_the_api_server_reaches_it(cluster):
    done = cluster.quotagate("serve", check=False)
    assert (done.returncode, "--webhook-url" in done.stderr) == (2, True)


def test_a_port_that_is_taken_is_one_line_and_no_traceback(cluster):
    first = cluster.serve()
    second = cluster.serve(webhook_port=first.webhook_port, wait=False)
    assert second.process.wait(30) == 2
    [line] = second.logs().splitlines()
    assert f"cannot listen on 127.0.0.1:{first.webhook_port}" in line


def trusted(cluster):
    stored = cluster.get(kinds.MUTATING_WEBHOOKS, "quotagate")
    return b64decode(stored["webhooks"][0]["clientConfig"]["caBundle"])


def create_pods_until(cluster, condition):
    """Any refusal fails the test."""
    wait_for(
        lambda: cluster.create(kinds.PODS, objects.pod("x", "a"), dry_run=True) and condition()
    )


def test_the_certificate_is_rotated_with_no_refused_request(cluster):
    cluster.serve("--certificate-lifetime", "15s")
    first = trusted(cluster)
    create_pods_until(cluster, lambda: first not in trusted(cluster))
    assert is_gated(cluster.pod("after", "a"))


def test_mounted_certificates_are_followed(cluster, tmp_path):
    def mount(lifetime):
        authority = Authority.generate(time.time() + lifetime)
        files = (*authority.issue("127.0.0.1"), authority.pem.certificate)
        for name, pem in zip(("tls.crt", "tls.key", "ca.crt"), files, strict=True):
            (tmp_path / name).write_bytes(pem)
        return authority.pem.expires

    mount(3600)
    serve = cluster.serve("--certificate-dir", str(tmp_path))
    expiry = mount(7200)
    gauge = "quotagate_certificate_expiry_timestamp_seconds"
    create_pods_until(cluster, lambda: serve.metric(gauge) == expiry)
    assert cluster.list(kinds.SECRETS, "quotagate-system") == []


def test_shadow_mode_writes_nothing_and_holds_nothing(cluster):
    cluster.node()
    cluster.quota("a", 0, 0)
    cluster.audit.forget()
    serve = cluster.serve("--shadow")
    cluster.pod("free", "a")
    cluster.wait_running("free")
    assert serve.stop() == 0
    assert cluster.list(kinds.MUTATING_WEBHOOKS) == []
    assert Q + "runtime" not in cluster.get_quota("a")["metadata"].get("annotations", {})
    assert [write for write in cluster.writes() if write.resource != "leases"] == []
