"""The sandbox's control plane, with what only tests do to it."""

from contextlib import closing, contextmanager

from quotagate.kube.resources import SERVICE_ACCOUNTS
from quotagate.sandbox.binaries import ensure_binaries
from quotagate.sandbox.plane import ControlPlane
from tests.support.cluster.forking import ForkingSupervisor

# Less collecting and less waking of threads, for about 400 MiB more in each control plane.
_GO_RUNTIME = {"GOGC": "400", "GOMAXPROCS": "1"}


class Plane(ControlPlane):
    def service_account_token(self, name, namespace):
        path = SERVICE_ACCOUNTS.path(name, namespace, "token")
        return self.api.post(path, {"spec": {"expirationSeconds": 86400}})["status"]["token"]

    def service_account_kubeconfig(self, name, namespace):
        """A kubeconfig with only the rights of an existing ServiceAccount."""
        token = self.service_account_token(name, namespace)
        return self.access.write_kubeconfig(f"{namespace}.{name}", token, namespace)

    def restart_apiserver(self):
        """Kill the API server if it runs, and bring it back on the same port."""
        self._restart("kube-apiserver", self.api, "/readyz")

    def restart_etcd(self):
        self._restart("etcd", self.etcd, "/health")
        self.supervisor.processes["kube-apiserver"].wait_until(lambda: self.api.serves("/readyz"))

    def revive(self):
        """Bring back etcd and the API server if either was left dead."""
        if self.supervisor.processes["etcd"].exit_code is not None:
            self._restart("etcd", self.etcd, "/health")
        if self.supervisor.processes["kube-apiserver"].exit_code is not None:
            self.restart_apiserver()

    def compact_etcd(self):
        """Forget all history. The API server's watch cache keeps its own until it restarts."""
        # A write outside Kubernetes' keys, so that there is always a revision left to compact.
        revision = self.etcd.post("/v3/kv/put", {"key": "AA=="})["header"]["revision"]
        self.etcd.post("/v3/kv/compaction", {"revision": revision, "physical": True})

    def _run(self, program, *flags, env=None):
        return super()._run(program, *flags, env=_GO_RUNTIME | (env or {}))

    def _restart(self, name, endpoint, health):
        process = self.supervisor.processes[name]
        process.restart()
        process.wait_until(lambda: endpoint.serves(health))


@contextmanager
def control_plane(options):
    with closing(ForkingSupervisor()) as supervisor:
        plane = Plane(supervisor, ensure_binaries(options.kubernetes_version), options)
        plane.start()
        yield plane
