"""Objects of any kind."""

from tests.support.manifests.written import pod


def thing(api_version, kind, name, spec=None, **metadata):
    head = {"apiVersion": api_version, "kind": kind}
    return head | {"metadata": {"name": name, **metadata}, "spec": spec or {}}


def template(**metadata):
    return {"template": {"metadata": metadata, "spec": pod()["spec"]}}
