import json
from dataclasses import replace

import pytest

from quotagate.kube.client import connect
from quotagate.kube.errors import Unreachable
from quotagate.kube.proxies import proxy_from_environment
from quotagate.kube.resources import NODES
from quotagate.sandbox.processes import free_port
from tests.kube.kubeconfigs import config


@pytest.mark.parametrize(
    ("host", "no_proxy", "proxied"),
    [
        ("api.example.com", "", True),
        ("api.example.com", "*", False),
        ("api.example.com", "other.org, .example.com", False),
        ("api.example.com", "*.example.com", False),
        ("api.example.com", "api.example.com:443", True),
        ("10.1.2.3", "10.0.0.0/8", False),
        ("192.0.2.1", "10.0.0.0/8,fd00::/8", True),
        ("[fd00::1]", "10.0.0.0/8,fd00::/8", False),
        ("127.0.0.1", "", False),
        ("localhost", "", False),
    ],
)
def test_no_proxy_is_read_as_by_kubectl(monkeypatch, host, no_proxy, proxied):
    monkeypatch.setenv("https_proxy", "proxy.invalid:3128")
    monkeypatch.setenv("no_proxy", no_proxy)
    found = proxy_from_environment(f"https://{host}:6443")
    assert found == ("http://proxy.invalid:3128" if proxied else None)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
async def test_a_proxy_that_is_down_is_named_as_the_cause_without_its_password(tmp_path, scheme):
    stored = json.loads(config("a"))
    stored["clusters"][0]["cluster"]["proxy-url"] = f"{scheme}://me:secret@127.0.0.1:{free_port()}"
    (tmp_path / "a").write_text(json.dumps(stored))
    async with connect(tmp_path / "a") as client:
        with pytest.raises(Unreachable, match="through the proxy") as raised:
            await replace(client, attempts=1).get(NODES, "a")
    assert "secret" not in str(raised.value)
