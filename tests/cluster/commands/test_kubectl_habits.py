"""Impersonation, proxies and exec plug-ins: a kubeconfig means to us what it means to kubectl."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager

import pytest

from quotagate.kube.client import connect
from quotagate.kube.resources import NAMESPACES, Resource
from quotagate.sandbox.processes import LOOPBACK

WHO_AM_I = Resource("authentication.k8s.io", "v1", "selfsubjectreviews", "SelfSubjectReview", False)
PLUGIN = """
import json, os, sys
told = os.environ["KUBERNETES_EXEC_INFO"]
open(sys.argv[1], "w").write(told)
print(json.dumps(json.loads(told) | {"status": {"token": sys.argv[2]}}))
"""


@pytest.fixture
def kubeconfig(cluster, tmp_path):
    def write(user=(), **server):
        config = json.loads(cluster.plane.kubeconfig.read_text())
        config["clusters"][0]["cluster"].update(server)
        entry = config["users"][0]
        entry["user"] = dict(user) if "exec" in user else entry["user"] | dict(user)
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        return tmp_path / "kubeconfig"

    return write


async def test_a_kubeconfigs_as_makes_us_the_same_user_as_kubectl(cluster, kubeconfig):
    extra = {"example.com/reason": ["audit", "test"]}
    path = kubeconfig({"as": "ana", "as-groups": ["a", "b"], "as-uid": "7", "as-user-extra": extra})
    async with connect(path) as client:
        ours = (await client.create(WHO_AM_I, {"metadata": {}}))["status"]["userInfo"]
    theirs = json.loads(cluster.kubectl("auth", "whoami", "-ojson", kubeconfig=path).stdout)
    assert ours == theirs["status"]["userInfo"]
    assert (ours["username"], ours["extra"]) == ("ana", extra)


def test_the_flag_as_wins_over_the_kubeconfig_and_never_leaves_the_admins_rights(
    cluster, kubeconfig
):
    cluster.quota("a", 1)
    path = kubeconfig({"as": "ana"})
    refused = cluster.quotagate("uninstall", "--yes", "--as=bo", kubeconfig=path, check=False)
    assert refused.returncode == 2 and 'User "bo" cannot' in refused.stderr
    assert cluster.quotagate("tree", kubeconfig=path, check=False).returncode == 2
    cluster.quotagate("tree", "--as=bo", "--as-group=system:masters", kubeconfig=path)
    alone = cluster.quotagate("tree", "--as-group=system:masters", check=False)
    assert alone.returncode == 2 and "give --as" in alone.stderr


async def test_an_exec_plugin_is_told_of_the_cluster_as_by_kubectl(cluster, kubeconfig, tmp_path):
    told = tmp_path / "told"
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-c", PLUGIN, str(told), cluster.plane.api.token],
        "provideClusterInfo": True,
        "interactiveMode": "Never",
    }
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}
    path = kubeconfig({"exec": plugin}, extensions=[extension])
    cluster.kubectl("get", "namespaces", kubeconfig=path)
    by_kubectl = json.loads(told.read_text())
    told.unlink()
    async with connect(path) as client:
        await client.get(NAMESPACES, "default")
    assert json.loads(told.read_text()) == by_kubectl


async def greet_http(reader, writer):
    target = (await reader.readuntil(b"\r\n\r\n")).split()[1]
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
    return int(target.rpartition(b":")[2])


async def greet_socks5(reader, writer):
    await reader.readexactly((await reader.readexactly(2))[1])
    writer.write(b"\x05\x00")
    request = await reader.readexactly(10)
    writer.write(b"\x05\x00" + request[2:])
    return int.from_bytes(request[-2:])


@asynccontextmanager
async def tunnel(greet, port):
    """A proxy that leads to the API server only. Gives its address, and the ports asked for."""
    asked = []

    async def copy(reader, writer):
        while chunk := await reader.read(65536):
            writer.write(chunk)
        writer.close()

    async def relay(reader, writer):
        asked.append(await greet(reader, writer))
        answers, requests = await asyncio.open_connection(LOOPBACK, port)
        await asyncio.gather(copy(reader, requests), copy(answers, writer), return_exceptions=True)

    async with await asyncio.start_server(relay, LOOPBACK, 0) as server:
        yield f"{LOOPBACK}:{server.sockets[0].getsockname()[1]}", asked


@pytest.mark.parametrize(("scheme", "greet"), [("http", greet_http), ("socks5", greet_socks5)])
async def test_proxy_url_is_used(cluster, kubeconfig, scheme, greet):
    port = cluster.plane.api.port
    async with (
        tunnel(greet, port) as (address, asked),
        connect(kubeconfig(**{"proxy-url": f"{scheme}://{address}"})) as client,
    ):
        await client.get(NAMESPACES, "default")
    assert asked == [port]


async def test_https_proxy_is_used(cluster, kubeconfig, monkeypatch):
    path = kubeconfig(server="https://cluster.invalid:6443", **{"tls-server-name": LOOPBACK})
    async with tunnel(greet_http, cluster.plane.api.port) as (address, asked):
        monkeypatch.setenv("https_proxy", address)
        async with connect(path) as client:
            await client.get(NAMESPACES, "default")
    assert asked == [6443]
