"""DRA's objects and volumes, as a user would write them."""

from quotagate.sandbox.devices import DRIVER, class_manifest, slice_manifest

DEVICES = f"{DRIVER}.deviceclass.resource.k8s.io/devices"
_API = {"apiVersion": "resource.k8s.io/v1"}


def device_class(name=DRIVER, extended=None, *expressions):
    made = _API | {"kind": "DeviceClass"} | class_manifest(name, extended)
    made["spec"]["selectors"] += selectors(*expressions)
    return made


def resource_slice(node, count, **attributes):
    return _API | {"kind": "ResourceSlice"} | slice_manifest(node, count, attributes)


def selectors(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def attribute(name):
    return f'device.attributes["{DRIVER}"].{name}'


def option(count=1, *expressions, of=DRIVER, **fields):
    size = {"allocationMode": "All"} if count == "All" else {"count": count}
    return {"deviceClassName": of, "selectors": selectors(*expressions), **size, **fields}


def _claim_spec(options):
    """Several options are alternatives. A number is so many devices."""
    options = [each if isinstance(each, dict) else option(each) for each in options]
    named = [each | {"name": f"choice-{index}"} for index, each in enumerate(options)]
    request = {"firstAvailable": named} if len(options) > 1 else {"exactly": options[0]}
    return {"devices": {"requests": [{"name": "gpus", **request}]}}


def claim(name, *options, namespace="default"):
    metadata = {"name": name, "namespace": namespace}
    return _API | {"kind": "ResourceClaim", "metadata": metadata, "spec": _claim_spec(options)}


def template(name, *options, namespace="default"):
    made = claim(name, *options, namespace=namespace)
    return made | {"kind": "ResourceClaimTemplate", "spec": {"spec": made["spec"]}}


def from_template(name):
    return {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": name}]}


def using_claim(name):
    return {"resourceClaims": [{"name": "gpu", "resourceClaimName": name}]}


def bound_volume(name, key, values, namespace="default"):
    """A PersistentVolume for the nodes with one of these values of a label, and its claim."""
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}
    common = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    volume = {
        "capacity": {"storage": "1Gi"},
        "hostPath": {"path": "/data"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    bound = {"pv.kubernetes.io/bind-completed": "yes"}
    return (
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}}
        | {"spec": common | volume},
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}
        | {"metadata": {"name": name, "namespace": namespace, "annotations": bound}}
        | {"spec": common | {"volumeName": name, "resources": {"requests": {"storage": "1Gi"}}}},
    )


def mounting(name):
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}
