"""What a test can do on the real node, beyond what it can do in the sandbox."""

from datetime import datetime

from quotagate.kube import resources as kinds
from quotagate.sandbox.nodes import GPU
from tests.node.images import BUSYBOX
from tests.node.node import NAME
from tests.support.chart import CHART, HOME
from tests.support.cluster.harness import Cluster
from tests.support.cluster.readers import name_of
from tests.support.cluster.waiting import wait_for

GPUS = 8
# Each is a quota and its namespace.
OWNER, BORROWER = "owner", "borrower"
IDLE = "trap exit TERM; sleep 86400 & wait"


def shell_pod(script, gpus):
    """The spec of a pod. Without a trap, a script that is process 1 ignores SIGTERM."""
    container = {"name": "main", "image": BUSYBOX, "command": ["sh", "-c", script]}
    return {"containers": [container | {"resources": {"limits": {GPU: gpus}}}]}


class NodeCluster(Cluster):
    def __init__(self, plane, api, audit, cleaner, node):
        super().__init__(plane, api, audit, cleaner)
        self._node = node

    def add_gpus(self):
        """They are only a number, which the kubelet and the scheduler count."""
        amount = {GPU: str(GPUS)}
        status = {"status": {"capacity": amount, "allocatable": amount}}
        self.patch(kinds.NODES, NAME, status, subresource="status")

    def prepare(self):
        if not self.get(kinds.DEPLOYMENTS, "quotagate", HOME):
            self.helm(
                "install", "quotagate", CHART, "--namespace", HOME, "--wait", "--timeout=110s"
            )
        for team, guaranteed in ((OWNER, GPUS), (BORROWER, 0)):
            if not self.get(kinds.ELASTIC_QUOTAS, team, team):
                self.quota(team, {"gpu": guaranteed}, {"gpu": GPUS}, namespace=team)
                wait_for(lambda team=team: self.get(kinds.SERVICE_ACCOUNTS, "default", team))
        self.audit.forget()

    def shorten_the_reclaim_delay(self):
        metadata = {"name": OWNER, "namespace": OWNER}
        self.create(kinds.QUOTA_POLICIES, {"metadata": metadata, "spec": {"reclaimDelay": "1s"}})

    def shell(self, name, team, script, gpus):
        metadata = {"name": name, "namespace": team}
        self.create(kinds.PODS, {"metadata": metadata, "spec": shell_pod(script, gpus)})

    def claim(self, gpus=GPUS):
        """The owner asks for its GPUs, with a pod named `claim`."""
        self.shell("claim", OWNER, IDLE, gpus)

    def log(self, pod, namespace=BORROWER):
        """(time, line) for each line that the pod's container has printed so far."""
        path = kinds.PODS.path(pod, namespace, "log") + "?timestamps=true"
        status, text = self.plane.api.request("GET", path)
        lines = (line.partition(" ") for line in text.decode().splitlines() if status == 200)
        return [(datetime.fromisoformat(time), line) for time, _, line in lines]

    def output(self, pod, namespace=BORROWER):
        return "\n".join(line for _, line in self.log(pod, namespace))

    def empty(self):
        for team in (OWNER, BORROWER):
            for kind in (kinds.JOBS, kinds.PODS):
                for each in self.list(kind, team):
                    self.delete(kind, name_of(each), team, grace_seconds=1)
        wait_for(lambda: self.list(kinds.PODS, OWNER) + self.list(kinds.PODS, BORROWER), [])
        self._cleaner.remove(kinds.QUOTA_POLICIES)

    def evidence(self):
        """Titles and texts, for a test that failed."""
        texts = {"pods": self.describe(), "events": self.kubectl("events", "-A").stdout}
        texts |= {name: process.output() for name, process in self._node.processes.items()}
        for pod in self.list(kinds.PODS):
            texts[name_of(pod)] = self.output(name_of(pod), pod["metadata"]["namespace"])
        return [(title, "\n".join(text.splitlines()[-20:])) for title, text in texts.items()]
