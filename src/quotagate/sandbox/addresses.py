"""The addresses of simulated pods and nodes.

They are loopback addresses, so that a client which dials a pod reaches no other machine.
"""

from collections import defaultdict
from ipaddress import IPv4Network
from itertools import cycle

from quotagate.kube.objects import Json

_NODES = IPv4Network("127.1.0.0/16")
_PODS = IPv4Network("127.128.0.0/9")


class Addresses:
    def __init__(self) -> None:
        self._for_pods = map(str, _PODS.hosts())
        for_nodes = map(str, cycle(_NODES.hosts()))
        self._of_node: defaultdict[str, str] = defaultdict(lambda: next(for_nodes))

    def assign(self, pod: Json, node: Json) -> Json:
        """The address fields of the status of a pod that starts on this node."""
        host = _internal_ip(node) or self._of_node[node["metadata"]["name"]]
        own = host if pod["spec"].get("hostNetwork") else next(self._for_pods)
        return {"hostIP": host, "hostIPs": [{"ip": host}], "podIP": own, "podIPs": [{"ip": own}]}


def _internal_ip(node: Json) -> str | None:
    addresses = node.get("status", {}).get("addresses", [])
    return next((each["address"] for each in addresses if each["type"] == "InternalIP"), None)
