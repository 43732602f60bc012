"""What a test can read back from the API server."""

import json

from quotagate.kube.resources import ELASTIC_QUOTAS, EVENTS, PODS
from tests.support.cluster.objects import ADMITTED, GATE, Q
from tests.support.cluster.waiting import wait_for


def name_of(item):
    return item["metadata"]["name"]


def is_gated(pod):
    return {"name": GATE} in pod["spec"].get("schedulingGates", [])


def is_terminating(pod):
    return "deletionTimestamp" in pod["metadata"]


def state_of(pod):
    """Terminating, Gated, or else the pod's phase."""
    if is_terminating(pod):
        return "Terminating"
    return "Gated" if is_gated(pod) else pod["status"]["phase"]


def condition_of(item, kind):
    conditions = item.get("status", {}).get("conditions") or []
    return next((each for each in conditions if each["type"] == kind), None)


class Readers:
    """Pods and quotas are found by name in any namespace. `prefix` is the start of a pod's name."""

    def __init__(self, api, audit):
        self.api = api
        self.audit = audit

    def get(self, resource, name, namespace="default"):
        """The object, or None."""
        return self.api.run(self.api.client.find(resource, name, namespace))

    def list(self, resource, namespace="", **selectors):
        return self.api.run(self.api.collect(resource, namespace, **selectors))

    def named(self, resource, name):
        found = self.list(resource, fields=f"metadata.name={name}")
        assert len(found) == 1, f"{len(found)} {resource} are named {name}"
        return found[0]

    def get_pod(self, name):
        return self.named(PODS, name)

    def get_quota(self, name):
        return self.named(ELASTIC_QUOTAS, name)

    def states(self, prefix=""):
        """{pod name: Gated, Pending, Running, Terminating, Succeeded or Failed}."""
        pods = (pod for pod in self.list(PODS) if name_of(pod).startswith(prefix))
        return {name_of(pod): state_of(pod) for pod in pods}

    def in_state(self, state, prefix=""):
        return sorted(name for name, found in self.states(prefix).items() if found == state)

    def running(self, prefix=""):
        return self.in_state("Running", prefix)

    def gated(self, prefix=""):
        return self.in_state("Gated", prefix)

    def node_of(self, name):
        return self.get_pod(name)["spec"].get("nodeName")

    def condition(self, name, kind=ADMITTED):
        return condition_of(self.get_pod(name), kind)

    def events(self, about=None, reason=None):
        wanted = {"involvedObject.name": about, "reason": reason}
        return self.list(EVENTS, fields=",".join(f"{k}={v}" for k, v in wanted.items() if v))

    def used(self, quota):
        """`status.used`, as written."""
        return self.get_quota(quota).get("status", {}).get("used", {})

    def amounts(self, quota, key):
        """One of Koordinator's annotations, such as "runtime" or "request"."""
        annotations = self.get_quota(quota)["metadata"].get("annotations", {})
        return json.loads(annotations.get(Q + key, "{}"))

    def evictions(self):
        """The pods evicted in this test, in order, by the API server's audit log."""
        return [w.name for w in self.writes("pods/eviction") if w.code in (200, 201)]

    def writes(self, resource=None):
        """Every write that quotagate tried in this test, and anyone's evictions."""
        return [write for write in self.audit.writes() if resource in (None, write.resource)]

    def wait_running(self, prefix="", count=1):
        """Wait until exactly `count` such pods run, and return their names."""
        __tracebackhide__ = True
        return self.wait_state("Running", prefix, count)

    def wait_gated(self, prefix="", count=1):
        __tracebackhide__ = True
        return self.wait_state("Gated", prefix, count)

    def wait_state(self, state, prefix="", count=1):
        __tracebackhide__ = True

        def reached():
            names = self.in_state(state, prefix)
            assert len(names) == count, f"wanted {count} {prefix}* {state}, but they are {names}"
            return [names]

        return wait_for(reached)[0]

    def wait_gone(self, prefix):
        __tracebackhide__ = True
        wait_for(lambda: self.states(prefix), {})

    def wait_reason(self, name, reason=None, saying=""):
        """Wait until a pod says why it waits, and return that condition."""
        __tracebackhide__ = True

        def explained():
            found = self.condition(name)
            assert found and found["status"] == "False", f"{name} gives no reason: {found}"
            assert reason in (None, found["reason"]), f"{name} is not {reason}: {found}"
            assert saying in found["message"], f"{name} does not say {saying!r}: {found}"
            return found

        return wait_for(explained)

    def describe(self):
        """The state of things, for a test that failed."""
        lines = []
        for pod in self.list(PODS)[:60]:
            why = condition_of(pod, ADMITTED) or condition_of(pod, "PodScheduled") or {}
            details = [pod["spec"].get("nodeName"), why.get("reason"), why.get("message")]
            lines.append(" ".join([name_of(pod), state_of(pod), *filter(None, details)]))
        return "\n".join([*lines, f"evicted: {self.evictions()}"])
