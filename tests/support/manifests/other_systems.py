"""Other systems' objects and settings."""

import yaml


def manifest(api_version, kind, name, namespace=None, **spec):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def kueue(kind, name, *flavors, namespace=None, **spec):
    groups = [{"flavors": [{"name": "f", "resources": each} for each in flavors]}]
    return manifest("kueue.x-k8s.io/v1beta2", kind, name, namespace, resourceGroups=groups, **spec)


def cpu(nominal, **limits):
    return {"name": "cpu", "nominalQuota": nominal, **limits}


def koordinator(gates, **arguments):
    configuration = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{"pluginConfig": [{"name": "ElasticQuota", "args": arguments}]}],
    }
    template = {"spec": {"containers": [{"args": [f"--feature-gates={gates}", "--v=4"]}]}}
    return [
        manifest("v1", "ConfigMap", "config") | {"data": {"config": yaml.dump(configuration)}},
        manifest("apps/v1", "Deployment", "koord-scheduler", template=template),
    ]
