"""Shared GPUs, as each system's nodes report them and its pods ask for them."""

import json

from tests.support.manifests.claimed import device_class, resource_slice

GPU = "nvidia.com/gpu"
NVIDIA = "gpu.nvidia.com"
A100 = {"nvidia.com/gpu.product": "NVIDIA-A100-SXM4-80GB", "nvidia.com/gpu.memory": "81920"}
MIG_HALF = "nvidia.com/mig-3g.40gb"
HAMI_HALF = {GPU: 1, "nvidia.com/gpumem": 40960, "nvidia.com/gpucores": 30}
KOORDINATOR_HALF = {"koordinator.sh/gpu-core": 50, "koordinator.sh/gpu-memory-ratio": 50}
KAI_HALF = {"gpu-fraction": "0.5"}


def hami_register(*mebibytes):
    cards = [
        {"id": f"GPU-{number}", "count": 10, "devmem": size, "devcore": 100, "health": True}
        for number, size in enumerate(mebibytes)
    ]
    return {"hami.io/node-nvidia-register": json.dumps(cards)}


def given_by_hami(*cards):
    return {"hami.io/vgpu-devices-allocated": "".join(f"GPU-{n},NVIDIA,0,0:" for n in cards) + ";"}


def nvidia_class(kind="gpu", extended=None):
    made = device_class(f"{kind}.nvidia.com", extended)
    expression = f"device.driver == '{NVIDIA}' && device.attributes['{NVIDIA}'].type == '{kind}'"
    made["spec"]["selectors"] = [{"cel": {"expression": expression}}]
    return made


def device(name, kind="gpu", profile=None, **fields):
    texts = {"type": kind, "productName": "NVIDIA A100-SXM4-80GB", "profile": profile}
    attributes = {key: {"string": text} for key, text in texts.items() if text}
    return {"name": name, "attributes": attributes, **fields}


def shareable(name, **policy):
    memory = {"value": "80Gi"} | ({"requestPolicy": policy} if policy else {})
    return device(name, allowMultipleAllocations=True, capacity={"memory": memory})


def nvidia_slice(node, devices, **spec):
    made = resource_slice(node, 0)
    made["spec"] |= {"driver": NVIDIA, "devices": list(devices), **spec}
    return made


def partitioned(node, cards):
    """Each card whole, and as two halves."""

    def counters(memory, multiprocessors):
        return {"memory": {"value": memory}, "multiprocessors": {"value": multiprocessors}}

    def consuming(card, *amounts):
        return [{"counterSet": f"card-{card}", "counters": counters(*amounts)}]

    devices = []
    for card in range(cards):
        devices.append(device(f"gpu-{card}", consumesCounters=consuming(card, "80Gi", "98")))
        for half in range(2):
            cut = consuming(card, "40Gi", "42")
            devices.append(device(f"mig-{card}-{half}", "mig", "3g.40gb", consumesCounters=cut))
    sets = [{"name": f"card-{n}", "counters": counters("80Gi", "98")} for n in range(cards)]
    return nvidia_slice(node, devices, sharedCounters=sets)
