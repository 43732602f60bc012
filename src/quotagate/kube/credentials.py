"""Where the API server is and who we are to it, from a kubeconfig or the pod's ServiceAccount."""

import json
import os
import ssl
import sys
from base64 import b64encode
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

from quotagate.kube.errors import ConfigError
from quotagate.kube.impersonation import Headers, Impersonation

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True, slots=True)
class Credentials:
    server: str
    tls: ssl.SSLContext
    authorization: str = field(default="", repr=False)
    namespace: str = "default"
    server_name: str | None = None
    proxy: str | None = None
    impersonation: Headers = ()

    async def load(self, *, rejected: bool = False) -> "Credentials":
        """Fixed credentials are their own source."""
        return self


class CredentialSource(Protocol):
    async def load(self, *, rejected: bool = False) -> Credentials:
        """The credentials as of now. `rejected` says that the last ones got a 401."""


def find_credentials(
    kubeconfig: str | Path | None, context: str | None, acting_as: Impersonation
) -> CredentialSource:
    """Look where kubectl does: the given file, KUBECONFIG, ~/.kube/config, then the pod."""
    named, paths = _search_path(kubeconfig)
    if any(Path(path).expanduser().is_file() for path in paths.split(os.pathsep)):
        return _Kubeconfig(paths, context, acting_as)
    if named:
        raise ConfigError(f"kubeconfig {named}: no such file")
    if os.environ.get("KUBERNETES_SERVICE_HOST") and not context:
        return _InCluster(acting_as)
    raise ConfigError(f"no cluster to talk to: give --kubeconfig, set KUBECONFIG or create {paths}")


def _search_path(kubeconfig: str | Path | None) -> tuple[str, str]:
    """The files that the user named, and those to look in."""
    named = str(kubeconfig or os.environ.get("KUBECONFIG", ""))
    return named, named or str(Path("~/.kube/config").expanduser())


def context_names(kubeconfig: str | Path | None = None) -> list[str]:
    from kubernetes_asyncio.config.kube_config import KubeConfigMerger

    paths = _search_path(kubeconfig)[1]
    try:
        merged: Any = KubeConfigMerger(paths).config
        return [context["name"] for context in merged["contexts"]]
    except Exception as error:  # The library raises whatever a bad file makes it trip over.
        raise ConfigError(f"kubeconfig {paths}: {error}") from error


# Importing kubernetes_asyncio costs 40 MiB and a third of a second, so only a kubeconfig does.
class _Kubeconfig:
    def __init__(self, paths: str, context: str | None, acting_as: Impersonation) -> None:
        self._paths = paths
        self._context = context
        self._acting_as = acting_as
        self._impersonation: Headers = ()
        self._loader: Any = None

    async def load(self, *, rejected: bool = False) -> Credentials:
        from kubernetes_asyncio.client import Configuration

        try:
            # A loader that is kept runs an exec plug-in again only when its token expires.
            if rejected or self._loader is None:
                self._loader = self._read()
            settings = Configuration()
            await self._loader.load_and_set(settings)
            namespace = self._loader.current_context["context"].get("namespace")
            return _credentials(settings, namespace or "default", self._impersonation)
        except Exception as error:  # The loader raises whatever a bad file makes it trip over.
            raise ConfigError(f"kubeconfig {self._paths}: {error}") from error

    def _read(self) -> Any:
        from kubernetes_asyncio.config.kube_config import KubeConfigLoader, KubeConfigMerger

        try:
            merged = KubeConfigMerger(self._paths)
        except (TypeError, AttributeError, KeyError) as error:
            raise ValueError("expected named clusters, contexts and users") from error
        # The library would take the last file's current context, and kubectl takes the first's.
        current = (config.get("current-context") for config in merged.config_files.values())
        loader: Any = KubeConfigLoader(
            merged.config,
            active_context=self._context or next(filter(None, current), None),
            config_base_path=None,
            # An OIDC refresh token works once, so its successor has to be saved.
            config_persister=lambda _: merged.save_changes(),
        )
        # The library reads neither `as` nor `provideClusterInfo`.
        config: Any = merged.config
        context = loader.current_context["context"]
        user = config.safe_get("users") and config["users"].get_with_name(context.get("user"), True)
        fields = (user and user.safe_get("user")) or {}
        self._impersonation = self._acting_as.headers(fields)
        if (fields.get("exec") or {}).get("provideClusterInfo"):
            _provide_cluster(fields["exec"], config["clusters"].get_with_name(context["cluster"]))
        return loader


def _provide_cluster(plugin: dict[str, Any], entry: Any) -> None:
    """Run an exec plug-in through `env`, since the library overwrites KUBERNETES_EXEC_INFO."""
    cluster = dict(entry["cluster"].value)
    if file := cluster.pop("certificate-authority", None):
        authority = (Path(entry.path).parent / file).read_bytes()
        cluster["certificate-authority-data"] = b64encode(authority).decode()
    for each in cluster.pop("extensions", None) or ():
        if each["name"] == "client.authentication.k8s.io/exec":
            cluster["config"] = each["extension"]
    spec = {"interactive": sys.stdout.isatty(), "cluster": cluster}
    info = json.dumps({"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec})
    command = [f"KUBERNETES_EXEC_INFO={info}", plugin["command"], *(plugin.get("args") or ())]
    plugin.update(command="env", args=command)


class _InCluster:
    def __init__(self, acting_as: Impersonation) -> None:
        self._impersonation = acting_as.headers({})

    async def load(self, *, rejected: bool = False) -> Credentials:
        host = os.environ["KUBERNETES_SERVICE_HOST"]
        port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
        try:
            return Credentials(
                server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
                tls=_tls(str(_SERVICE_ACCOUNT / "ca.crt")),
                authorization=f"Bearer {(_SERVICE_ACCOUNT / 'token').read_text().strip()}",
                namespace=(_SERVICE_ACCOUNT / "namespace").read_text().strip(),
                impersonation=self._impersonation,
            )
        except OSError as error:
            raise ConfigError(f"ServiceAccount at {_SERVICE_ACCOUNT}: {error}") from error


def _credentials(settings: Any, namespace: str, impersonation: Headers) -> Credentials:
    from quotagate.kube.proxies import proxy_from_environment

    return Credentials(
        server=settings.host,
        tls=_tls(settings.ssl_ca_cert, settings.cert_file, settings.key_file, settings.verify_ssl),
        authorization=settings.api_key.get("BearerToken", "").strip(),
        namespace=namespace,
        server_name=settings.tls_server_name,
        proxy=settings.proxy or proxy_from_environment(settings.host),
        impersonation=impersonation,
    )


def _tls(
    authority: str | None, cert: str | None = None, key: str | None = None, verify: bool = True
) -> ssl.SSLContext:
    changed = tuple(Path(file).stat().st_mtime_ns for file in (authority, cert, key) if file)
    return _cached_tls(authority, cert, key, verify, changed)


# Connections are pooled by TLS context, so the same one serves until one of its files changes.
@lru_cache(maxsize=8)
def _cached_tls(
    authority: str | None, cert: str | None, key: str | None, verify: bool, _changed: object
) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=authority)
    # Python 3.13 turns this on, and the authorities of many older clusters fail it.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if cert:
        context.load_cert_chain(cert, key)
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context
