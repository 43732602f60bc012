"""A real node: containerd, runc and a kubelet, with a control plane in the same closed network."""

import json
import os
import subprocess
from base64 import b64encode
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path

from quotagate.kube.resources import NODES
from quotagate.sandbox import access
from quotagate.sandbox.binaries import ensure_binaries
from quotagate.sandbox.plane import Options
from quotagate.sandbox.processes import Supervisor
from tests.node.images import BUSYBOX, write_images
from tests.node.namespaces import OWNER, namespaces
from tests.node.programs import unpack_programs
from tests.support.cluster.plane import control_plane

NAME = "real-node"
# init.sh sets up these two addresses, and the bridge.
ADDRESS = "10.88.0.1"
_API_SERVICE = "10.96.0.1"

_NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [
        {
            "type": "bridge",
            "bridge": "pods",
            "isDefaultGateway": True,
            "ipam": {"type": "host-local", "subnet": "10.88.0.0/24"},
        }
    ],
}
# What is turned off, here and for the kubelet, needs the machine's own root.
_CONTAINERD = """\
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
disable_apparmor = true
disable_cgroup = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "{home}/root/usr/lib/cni"
conf_dir = "{home}/cni"
"""
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "featureGates": {"KubeletInUserNamespace": True},
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "makeIPTablesUtilChains": False,
    "hairpinMode": "none",
    "resolvConf": "",
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    # An API server on loopback answers too quickly to show the kubelet's races.
    "kubeAPIQPS": 20,
    "kubeAPIBurst": 1,
    # For `kubectl logs`. Nothing outside the node's network can reach it.
    "address": ADDRESS,
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    # The machine's swap and its full disk are no reason to refuse pods, or to delete images.
    "failSwapOn": False,
    "evictionHard": {"nodefs.available": "0%"},
    "imageGCHighThresholdPercent": 100,
}


@contextmanager
def real_node(apiserver_flags):
    """Yields the control plane and the node's supervisor. The block runs in the node's network."""
    binaries = ensure_binaries()
    with closing(Supervisor()) as supervisor:
        home = supervisor.directory
        os.umask(0o022)  # The node's user reads what is written here.
        unpack_programs(binaries, home / "root")
        _configure(home)
        os.chown(home, OWNER, OWNER)
        path = f"{home}/root/usr/bin:{home}/root/usr/sbin:/usr/sbin:/usr/bin:/sbin:/bin"
        with (
            namespaces(supervisor, Path(__file__).with_name("init.sh"), path) as inside,
            inside.network(),
        ):
            _start_containerd(supervisor, inside)
            with control_plane(_options(apiserver_flags)) as plane:
                _start_kubelet(supervisor, inside, plane)
                yield plane, supervisor


def _options(apiserver_flags):
    return Options(
        apiserver_flags=[
            *apiserver_flags,
            # Every address of the node's network: loopback, the bridge and the Service's.
            "--bind-address=0.0.0.0",
            # With no kube-proxy, a webhook is called at one of its Service's endpoints.
            "--enable-aggregator-routing",
            "--kubelet-preferred-address-types=InternalIP",
        ],
        apiserver_port=443,
        certificate_addresses=[_API_SERVICE],
        mount_tokens=True,
        more_controllers=[
            "endpoint",
            "endpointslice",
            "persistentvolume-binder",
            "root-ca-cert-publisher",
        ],
    )


def _configure(home):
    (home / "cni").mkdir()
    (home / "cni/pods.conflist").write_text(json.dumps(_NETWORK))
    (home / "containerd.toml").write_text(_CONTAINERD.format(home=home, pause=BUSYBOX))
    (home / "kubelet.json").write_text(json.dumps(_KUBELET))


def _start_containerd(supervisor, inside):
    home = supervisor.directory
    command = inside.command("containerd", "--config=containerd.toml")
    containerd = supervisor.start("containerd", command)
    archive = home / "images.tar"
    [busybox] = (home / "root").glob("**/bin/busybox")
    write_images(archive, busybox, with_dask=bool(find_spec("distributed")))
    containerd.wait_until(lambda: "successfully booted" in containerd.output())
    load = inside.command("ctr", "--namespace=k8s.io", "images", "import", archive)
    subprocess.run(load, check=True)
    archive.unlink()


def _start_kubelet(supervisor, inside, plane):
    token = plane.access.tokens[access.KUBELET]
    config = json.loads(plane.access.write_kubeconfig("real-kubelet", token).read_text())
    # The node's user may not read the control plane's files.
    authority = b64encode(plane.access.certificate.read_bytes()).decode()
    server = {"server": plane.api.url, "certificate-authority-data": authority}
    config["clusters"][0]["cluster"] = server
    (supervisor.directory / "kubeconfig").write_text(json.dumps(config))
    flags = ["--config=kubelet.json", "--kubeconfig=kubeconfig"]
    flags += [f"--hostname-override={NAME}", f"--node-ip={ADDRESS}"]
    kubelet = supervisor.start("kubelet", inside.command("kubelet", *flags))
    kubelet.wait_until(lambda: b'"KubeletReady"' in plane.api.request("GET", NODES.path(NAME))[1])
