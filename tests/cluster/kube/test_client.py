import json
import math
import sys
from dataclasses import replace

import msgspec
import pytest

from quotagate.kube import credentials, transport
from quotagate.kube.client import Patch, connect
from quotagate.kube.errors import ApiError, NotLeading, Unreachable
from quotagate.kube.resources import CONFIG_MAPS, NAMESPACES, SERVICE_ACCOUNTS
from tests.support.cluster.proxy import HANG, LOST_REPLY
from tests.support.cluster.waiting import wait_for


def note(name, **data):
    return {"metadata": {"name": name, "namespace": "default"}, "data": data}


class Numbered(msgspec.Struct):
    data: dict[str, int] = {}


async def test_an_object_is_created_changed_and_deleted(client):
    where = (CONFIG_MAPS, "a", "default")
    first = await client.create(CONFIG_MAPS, note("a", one="1"))
    await client.patch(*where, {"data": {"two": "2"}})
    await client.patch(*where, {"data": {"three": "3"}}, Patch.STRATEGIC)
    await client.patch(*where, [{"op": "remove", "path": "/data/one"}], Patch.JSON)
    await client.apply(CONFIG_MAPS, note("a", two="II"))
    assert (await client.get(*where))["data"] == {"two": "II", "three": "3"}

    with pytest.raises(ApiError) as stale:
        await client.replace(CONFIG_MAPS, first)
    assert (stale.value.status, stale.value.reason) == (409, "Conflict")
    assert [await client.delete(*where), await client.delete(*where)] == [True, False]
    assert await client.find(*where) is None


async def test_a_list_comes_in_pages_and_a_malformed_object_affects_itself_alone(
    cluster, proxy, client
):
    cluster.create_all(CONFIG_MAPS, [*(note(f"n{n}") for n in range(6)), note("n3x", bad="x")])
    batches = [b async for b in client.batches(CONFIG_MAPS, Numbered, "default", page_size=3)]
    assert [len(batch.items) for batch in batches] == [3, 2, 1]
    assert len(proxy.requests) == 3
    [malformed] = [each for batch in batches for each in batch.malformed]
    assert malformed.identity.name == "n3x"
    assert "$.data" in malformed.problem


@pytest.mark.parametrize("fault", [429, 500, 503, LOST_REPLY])
async def test_a_passing_fault_is_retried(proxy, client, fault):
    proxy.fail(fault, times=2)
    await client.apply(CONFIG_MAPS, note("a"))
    assert len(proxy.requests) == 3


async def test_retries_are_bounded(proxy, client):
    proxy.fail(503, times=math.inf)
    with pytest.raises(ApiError, match="503"):
        await replace(client, attempts=3).get(NAMESPACES, "default")
    assert len(proxy.requests) == 3


async def test_a_request_with_no_answer_times_out(proxy, client):
    proxy.fail(HANG)
    with pytest.raises(Unreachable, match="no answer in time"):
        await replace(client, attempts=1, timeout=0.1).get(NAMESPACES, "default")


async def test_a_lost_reply_never_makes_a_second_object(cluster, proxy, client):
    proxy.fail(LOST_REPLY)
    with pytest.raises(Unreachable):
        await client.create(
            CONFIG_MAPS, {"metadata": {"generateName": "a", "namespace": "default"}}
        )
    assert len(cluster.list(CONFIG_MAPS, "default")) == 1


async def test_a_fenced_client_stops_retrying_a_write_once_it_does_not_lead(proxy, client):
    proxy.fail(503)
    fenced = client.fenced(lambda: not proxy.requests)
    with pytest.raises(NotLeading):
        await fenced.create(CONFIG_MAPS, note("a"))
    assert await fenced.find(CONFIG_MAPS, "a", "default") is None


async def test_a_write_is_not_sent_if_the_lease_ends_while_it_connects(client):
    answers = iter([True])
    fenced = client.fenced(lambda: next(answers, False))
    with pytest.raises(NotLeading):
        await fenced.create(CONFIG_MAPS, note("a"))
    assert await fenced.find(CONFIG_MAPS, "a", "default") is None


async def test_an_eviction_takes_only_the_pod_with_that_uid(cluster, client):
    cluster.node()
    uid = cluster.pod("a")["metadata"]["uid"]
    cluster.wait_running("a")
    with pytest.raises(ApiError) as refused:
        await client.evict("a", "default", "another-uid")
    assert refused.value.status == 409
    await client.evict("a", "default", uid, dry_run=True)
    assert cluster.running() == ["a"]
    await client.evict("a", "default", uid)
    cluster.wait_gone("a")
    wait_for(cluster.evictions, ["a"])


async def test_an_eviction_that_a_budget_forbids_is_not_retried(cluster, proxy, client):
    cluster.node()
    uid = cluster.pod("a", labels={"app": "a"})["metadata"]["uid"]
    cluster.wait_running("a")
    cluster.budget("keep-a", {"app": "a"}, minAvailable=1)
    with pytest.raises(ApiError) as refused:
        await client.evict("a", "default", uid)
    assert refused.value.status == 429
    assert "keep-a" in refused.value.causes[0]
    assert len(proxy.requests) == 1
    assert cluster.evictions() == []


def kubeconfig_for(cluster, directory, user):
    config = json.loads(cluster.plane.kubeconfig.read_text())
    config["users"][0]["user"] = user
    path = directory / "kubeconfig"
    path.write_text(json.dumps(config))
    return path


@pytest.mark.parametrize("through", ["token file", "exec plug-in", "ServiceAccount"])
async def test_a_rejected_token_is_loaded_again(cluster, tmp_path, monkeypatch, through):
    token = tmp_path / "token"
    token.write_text("expired\n")
    if through == "token file":
        kubeconfig = kubeconfig_for(cluster, tmp_path, {"tokenFile": "token"})
    elif through == "exec plug-in":
        kind = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
        status = (
            f"dict(token=open({str(token)!r}).read(), expirationTimestamp='2999-01-01T00:00:00Z')"
        )
        script = f"import json; print(json.dumps(dict({kind}, status={status})))"
        plugin = {
            "apiVersion": kind["apiVersion"],
            "command": sys.executable,
            "args": ["-c", script],
        }
        kubeconfig = kubeconfig_for(cluster, tmp_path, {"exec": plugin})
    else:
        kubeconfig = None
        (tmp_path / "ca.crt").write_text(cluster.plane.access.certificate.read_text())
        (tmp_path / "namespace").write_text("default")
        monkeypatch.setattr(credentials, "_SERVICE_ACCOUNT", tmp_path)
        monkeypatch.delenv("KUBECONFIG", raising=False)
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.plane.api.port))

    async with connect(kubeconfig) as client:
        with pytest.raises(ApiError, match="401"):
            await client.get(NAMESPACES, "default")
        token.write_text(cluster.plane.api.token + "\n")
        assert await client.get(NAMESPACES, "default")


async def test_a_rotated_token_is_picked_up_before_the_old_one_expires(
    cluster, tmp_path, monkeypatch
):
    monkeypatch.setattr(transport, "_RELOAD_SECONDS", 0)
    cluster.create(SERVICE_ACCOUNTS, {"metadata": {"name": "nobody", "namespace": "default"}})
    powerless = json.loads(
        cluster.plane.service_account_kubeconfig("nobody", "default").read_text()
    )
    token = tmp_path / "token"
    token.write_text(powerless["users"][0]["user"]["token"])
    async with connect(kubeconfig_for(cluster, tmp_path, {"tokenFile": "token"})) as client:
        with pytest.raises(ApiError, match=r"system:serviceaccount:default:nobody.*403"):
            await client.get(NAMESPACES, "default")
        token.write_text(cluster.plane.api.token)
        assert await client.get(NAMESPACES, "default")
