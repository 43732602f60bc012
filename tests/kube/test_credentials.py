from dataclasses import replace

import pytest

from quotagate.kube.client import backoff, connect
from quotagate.kube.errors import ConfigError, Unreachable, refusal
from quotagate.kube.resources import NODES
from tests.kube.kubeconfigs import config


@pytest.fixture(autouse=True)
def no_ambient_cluster(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


@pytest.mark.parametrize(
    ("context", "namespace"), [(None, "research"), ("a", "research"), ("b", "default")]
)
async def test_the_files_in_kubeconfig_merge_as_for_kubectl(
    tmp_path, monkeypatch, context, namespace
):
    (tmp_path / "a").write_text(config("a", namespace="research"))
    (tmp_path / "b").write_text(config("b"))
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/missing:{tmp_path}/a:{tmp_path}/b")
    async with connect(context=context) as client:
        assert client.namespace == namespace


@pytest.mark.parametrize(
    ("text", "context", "cause"),
    [
        (None, None, "no such file"),
        ("", None, "expected named clusters"),
        ("- a list", None, "expected named clusters"),
        ("a: [unclosed", None, "line 1"),
        ("users: [{name: a, user: {token: secret", None, "line 1"),
        ("kind: Config", None, "current-context"),
        (config("a"), "b", "name b"),
        (config("a", cluster="elsewhere"), None, "elsewhere"),
        (config("a", {"client-certificate": "gone.crt"}), None, "gone.crt"),
        (config("a", {"exec": {"apiVersion": "v1", "command": "/no/plugin"}}), None, "/no/plugin"),
    ],
    ids=range(10),
)
async def test_a_bad_kubeconfig_gets_one_line_with_the_file_and_the_cause(
    tmp_path, text, context, cause
):
    path = tmp_path / "kubeconfig"
    if text is not None:
        path.write_text(text)
    with pytest.raises(ConfigError) as raised:
        async with connect(path, context):
            pass
    message = str(raised.value)
    assert str(path) in message
    assert cause in message
    assert "\n" not in message
    assert "secret" not in message


async def test_with_no_kubeconfig_it_says_how_to_give_one():
    with pytest.raises(ConfigError, match="--kubeconfig"):
        async with connect():
            pass


async def test_an_unreachable_cluster_is_named(tmp_path):
    (tmp_path / "a").write_text(config("a"))
    async with connect(tmp_path / "a") as client:
        with pytest.raises(Unreachable) as raised:
            await replace(client, attempts=1).get(NODES, "a")
        assert (
            str(raised.value) == f"cannot reach the cluster at {client.server}: connection refused"
        )


def test_retry_after_is_obeyed_within_reason():
    waits = [backoff(1, refusal(429, b"", asked)) for asked in ("3", "86400")]
    assert waits == [3, 10]
    assert backoff(10_000, refusal(503, b"", "")) < 3
