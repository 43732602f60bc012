import pytest

from quotagate.kube.errors import ConfigError
from quotagate.service.addresses import Address, Endpoint, address_in, own_identity


@pytest.mark.parametrize(
    ("text", "address"),
    [(":80", ("0.0.0.0", 80)), ("localhost:1", ("localhost", 1)), ("[::1]:9", ("::1", 9))],
)
def test_addresses_are_read_and_survive_in_an_identity(text, address):
    assert Address.parse(text, "listen") == address
    assert address_in(own_identity(Address(*address), "::2")) == ("::2", address[1])


@pytest.mark.parametrize("text", ["", "8080", "host", "host:0", "host:99999", "http://h:1", "[::1"])
def test_a_bad_address_names_its_flag(text):
    with pytest.raises(ConfigError, match=r"--listen.*HOST:PORT"):
        Address.parse(text, "listen")


@pytest.mark.parametrize(
    "url", ["http://h:1", "h:1", "https://h:1/path", "https://h:x", "https://"]
)
def test_a_bad_webhook_url_is_refused(url):
    with pytest.raises(ConfigError, match="--webhook-url"):
        Endpoint(url, "quotagate", "home").default_listener()


def test_a_loopback_url_is_served_on_loopback_alone():
    assert Endpoint("https://127.0.0.1:7/", "s", "n").default_listener() == ("127.0.0.1", 7)


def test_inside_the_cluster_the_api_server_calls_the_service():
    endpoint = Endpoint("", "quotagate", "home")
    assert endpoint.host == "quotagate.home.svc"
    assert endpoint.client_config("/pods") == {
        "service": {"name": "quotagate", "namespace": "home", "port": 443, "path": "/pods"}
    }
