"""etcd, kube-apiserver, kube-scheduler and kube-controller-manager on loopback."""

import platform
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from quotagate.kube.credentials import Credentials
from quotagate.kube.objects import Json
from quotagate.kube.resources import NAMESPACES, SERVICE_ACCOUNTS, Resource
from quotagate.sandbox import access
from quotagate.sandbox.binaries import Binaries, ensure_binaries
from quotagate.sandbox.processes import LOOPBACK, Process, Supervisor, free_port
from quotagate.sandbox.serve import Serve
from quotagate.sandbox.web import Endpoint

NAMESPACE = "quotagate-system"
# No node-lifecycle controller: simulated nodes send no heartbeats.
_CONTROLLERS = (
    "clusterrole-aggregation,cronjob,daemonset,deployment,disruption,garbagecollector,job,"
    "namespace,podgc,replicaset,resourceclaim-controller,resourcequota,serviceaccount,"
    "statefulset,ttl-after-finished"
)
_CLIENT_FLAGS = ("--leader-elect=false", "--kube-api-qps=5000", "--kube-api-burst=5000")


@dataclass(frozen=True, slots=True)
class Options:
    kubernetes_version: str | None = None
    controller_manager: bool = True
    kubelet: bool = True
    apiserver_flags: Sequence[str] = ()
    # The rest is for real pods, which call the API server with a ServiceAccount's token.
    apiserver_port: int | None = None
    certificate_addresses: Sequence[str] = ()
    mount_tokens: bool = False
    more_controllers: Sequence[str] = ()


class ControlPlane:
    def __init__(self, supervisor: Supervisor, binaries: Binaries, options: Options) -> None:
        self.supervisor = supervisor
        self.binaries = binaries
        self.options = options
        port = options.apiserver_port or free_port()
        server = f"https://{LOOPBACK}:{port}"
        self.access = access.Access(supervisor.directory, server, options.certificate_addresses)
        self.api = Endpoint(port, self.access.tls, self.access.tokens[access.ADMIN])
        self.kubeconfig = self._kubeconfig("admin", access.ADMIN)
        self.serve_kubeconfig = self._kubeconfig("quotagate", access.QUOTAGATE, NAMESPACE)
        self.etcd = Endpoint()

    @property
    def credentials(self) -> Credentials:
        """The administrator's, for `connect(source=...)`."""
        return Credentials(self.api.url, self.access.tls, f"Bearer {self.api.token}")

    def start(self) -> None:
        self._start_etcd()
        self._start_apiserver()
        self.create(NAMESPACES, {"metadata": {"name": NAMESPACE}})
        if self.options.kubelet:
            kubeconfig = self._kubeconfig("kubelet", access.KUBELET)
            command = [sys.executable, "-m", "quotagate.sandbox.kubelet", str(kubeconfig)]
            self.supervisor.start("kubelet", command)
        controllers = self._start_controllers() if self.options.controller_manager else None
        self._start_scheduler()
        if controllers:
            first_work = SERVICE_ACCOUNTS.path("default", NAMESPACE)
            controllers.wait_until(lambda: self.api.serves(first_work))

    def create(self, resource: Resource, body: Json) -> Json:
        path = resource.path(namespace=body["metadata"].get("namespace", ""))
        created: Json = self.api.post(path, body)
        return created

    def serve(self, *flags: str) -> Serve:
        """Run quotagate against this cluster, and wait until it is in force."""
        serve = Serve(self.supervisor, self.serve_kubeconfig, flags)
        serve.wait_ready()
        return serve

    def _kubeconfig(self, name: str, user: str, namespace: str = "default") -> Path:
        return self.access.write_kubeconfig(name, self.access.tokens[user], namespace)

    def _run(self, program: str, *flags: str, env: dict[str, str] | None = None) -> Process:
        if program != "etcd" and self.binaries.minor in (34, 35):
            # On by default from 1.36.
            gates = ("DRAExtendedResource", "DRAConsumableCapacity", "DRAPartitionableDevices")
            flags = ("--feature-gates=" + ",".join(f"{gate}=true" for gate in gates), *flags)
        return self.supervisor.start(program, [self.binaries[program], *flags], env)

    def _serving_flags(self, endpoint: Endpoint) -> list[str]:
        return [
            f"--bind-address={LOOPBACK}",
            f"--secure-port={endpoint.port}",
            f"--tls-cert-file={self.access.certificate}",
            f"--tls-private-key-file={self.access.key}",
        ]

    def _start_etcd(self) -> None:
        peer = Endpoint().url
        on_arm = platform.machine() in ("arm64", "aarch64")
        self._run(
            "etcd",
            f"--data-dir={self.supervisor.directory / 'etcd'}",
            f"--listen-client-urls={self.etcd.url}",
            f"--advertise-client-urls={self.etcd.url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync=true",
            # A watch with no resourceVersion fails unless the API server learns within 3 s that
            # its cache is current, and etcd before 3.4.31 cannot be asked.
            "--experimental-watch-progress-notify-interval=1s",
            env={"ETCD_UNSUPPORTED_ARCH": "arm64"} if on_arm else None,
        ).wait_until(lambda: self.etcd.serves("/health"))

    def _start_apiserver(self) -> None:
        disabled = "TaintNodesByCondition" + (
            "" if self.options.mount_tokens else ",ServiceAccount"
        )
        self._run(
            "kube-apiserver",
            *self._serving_flags(self.api),
            f"--advertise-address={LOOPBACK}",
            f"--etcd-servers={self.etcd.url}",
            f"--token-auth-file={self.access.token_file}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self.access.signing_key}",
            f"--service-account-signing-key-file={self.access.signing_key}",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--disable-admission-plugins={disabled}",
            "--endpoint-reconciler-type=none",
            "--allow-privileged=true",
            *self.options.apiserver_flags,
        ).wait_until(lambda: self.api.serves("/readyz"))

    def _start_scheduler(self) -> None:
        endpoint = Endpoint(tls=self.access.tls)
        health = "/readyz" if self.binaries.minor >= 31 else "/healthz"
        self._run(
            "kube-scheduler",
            f"--kubeconfig={self._kubeconfig('scheduler', access.SCHEDULER)}",
            *self._serving_flags(endpoint),
            *_CLIENT_FLAGS,
        ).wait_until(lambda: endpoint.serves(health))

    def _start_controllers(self) -> Process:
        return self._run(
            "kube-controller-manager",
            f"--kubeconfig={self._kubeconfig('controllers', access.CONTROLLER_MANAGER)}",
            f"--controllers={','.join([_CONTROLLERS, *self.options.more_controllers])}",
            f"--root-ca-file={self.access.certificate}",
            "--use-service-account-credentials",
            "--secure-port=0",
            *_CLIENT_FLAGS,
        )


@contextmanager
def control_plane(options: Options) -> Iterator[ControlPlane]:
    """A running cluster with no nodes. Leaving the block ends its processes and its files."""
    binaries = ensure_binaries(options.kubernetes_version)
    with closing(Supervisor()) as supervisor:
        plane = ControlPlane(supervisor, binaries, options)
        plane.start()
        yield plane
