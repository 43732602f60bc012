"""Somebody else's webhook, on loopback, which the API server calls after quotagate's."""

import json
import ssl
import threading
import time
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from quotagate.kube import resources as kinds
from quotagate.kube.errors import ApiError
from quotagate.service.install.authority import Authority
from quotagate.workloads import keys
from tests.support.cluster import objects
from tests.support.cluster.waiting import wait_for

_LABEL = "test-other-webhook"
REFUSED = {_LABEL: "refuse"}
GIVEN_A_SIDECAR = {_LABEL: "sidecar"}
STALLED = {_LABEL: "stall"}
GIVEN_A_VARIABLE = {_LABEL: "variable"}

# As JobSet's own webhook does it.
PLACED_EXCLUSIVELY = {_LABEL: "exclusive"}
_SIDECAR = {"name": "sidecar", "image": "none", "resources": {"requests": {"cpu": "1"}}}


def relabelled(*quotas):
    """The quota label is set to each of these in turn, one a call. None removes it."""
    return {_LABEL: "relabel"} | {f"turn-{n}": quota or "none" for n, quota in enumerate(quotas)}


def _changes(wish, pod):
    labels = pod["metadata"]["labels"]
    if wish == "variable":
        return [{"op": "add", "path": "/spec/containers/0/env", "value": [{"name": "A"}]}]
    if wish == "sidecar" and len(pod["spec"]["containers"]) == 1:
        return [{"op": "add", "path": "/spec/containers/-", "value": _SIDECAR}]
    if turn := min((key for key in labels if key.startswith("turn-")), default=None):
        quota = labels.pop(turn)
        labels.pop(objects.Q + "name", None)
        labels |= {} if quota == "none" else {objects.Q + "name": quota}
        return [{"op": "add", "path": "/metadata/labels", "value": labels}]
    return []


def _exclusive_placement(cluster, pod):
    """A Job's first pod keeps other Jobs out of its domain. The rest are refused until it has a
    node, and then follow it. None for a refusal."""
    labels, label = pod["metadata"]["labels"], pod["metadata"]["annotations"][keys.JOBSET_EXCLUSIVE]
    job_key = labels[keys.JOBSET_JOB_KEY]
    if labels[keys.JOB_INDEX] == "0":

        def near(*rules):
            rules = [{"key": keys.JOBSET_JOB_KEY} | rule for rule in rules]
            term = {"labelSelector": {"matchExpressions": rules}, "namespaceSelector": {}}
            return {
                "requiredDuringSchedulingIgnoredDuringExecution": [term | {"topologyKey": label}]
            }

        affinity = pod["spec"].get("affinity", {}) | {
            "podAffinity": near({"operator": "In", "values": [job_key]}),
            "podAntiAffinity": near(
                {"operator": "Exists"}, {"operator": "NotIn", "values": [job_key]}
            ),
        }
        return [{"op": "add", "path": "/spec/affinity", "value": affinity}]
    selector = f"{keys.JOBSET_JOB_KEY}={job_key},{keys.JOB_INDEX}=0"
    nodes = [each["spec"].get("nodeName") for each in cluster.list(kinds.PODS, labels=selector)]
    if not (nodes and nodes[0]):
        return None
    domain = {label: cluster.get(kinds.NODES, nodes[0])["metadata"]["labels"][label]}
    value = pod["spec"].get("nodeSelector", {}) | domain
    return [{"op": "add", "path": "/spec/nodeSelector", "value": value}]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["request"]
        wish = request["object"]["metadata"]["labels"][_LABEL]
        if wish == "exclusive":
            patch = _exclusive_placement(self.server.cluster, request["object"])
        else:
            patch = None if wish == "refuse" else _changes(wish, request["object"])
        response = {"uid": request["uid"], "allowed": patch is not None}
        if patch is None:
            response["status"] = {"message": "refused by the other webhook"}
        elif wish == "stall":
            self.server.stalling.set()
            self.server.go_on.wait(25)
        elif patch:
            response |= {"patchType": "JSONPatch", "patch": _base64(json.dumps(patch).encode())}
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review | {"response": response}).encode())

    def log_message(self, *_):
        pass


def _base64(data):
    return b64encode(data).decode()


@contextmanager
def other_webhook(cluster, directory, kind=kinds.MUTATING_WEBHOOKS, *, count=1):
    """Acts on pods and quotas that have one of this module's labels, as `count` webhooks in a row.

    Yields the server, whose events `stalling` and `go_on` steer a stalled request.
    """
    authority = Authority.generate(time.time() + 3600)
    (directory / "other.pem").write_bytes(b"".join(authority.issue("127.0.0.1")))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(directory / "other.pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.cluster = cluster
        server.stalling, server.go_on = threading.Event(), threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            _register(cluster, kind, server.server_port, authority, count)
            yield server
        finally:
            server.go_on.set()
            server.shutdown()


def _register(cluster, kind, port, authority, count):
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"]}
    webhook = {
        "clientConfig": {
            "url": f"https://127.0.0.1:{port}/",
            "caBundle": _base64(authority.pem.certificate),
        },
        "rules": [rule | {"resources": ["pods", "elasticquotas"]}],
        "objectSelector": {"matchExpressions": [{"key": _LABEL, "operator": "Exists"}]},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
    }
    if kind is kinds.MUTATING_WEBHOOKS:
        webhook["reinvocationPolicy"] = "IfNeeded"
    webhooks = [webhook | {"name": f"other-{n}.example.com"} for n in range(count)]
    cluster.create(kind, {"metadata": {"name": "z-other"}, "webhooks": webhooks})

    def in_force():
        try:
            cluster.create(kinds.PODS, objects.pod("probe", labels=REFUSED), dry_run=True)
        except ApiError as error:
            return "the other webhook" in error.message

    wait_for(in_force)
