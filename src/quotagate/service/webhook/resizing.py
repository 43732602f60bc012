"""A pod as a resize would leave it."""

from msgspec.structs import replace

from quotagate.api.objects import Container, PodObject
from quotagate.api.reader import Reader
from quotagate.engine.model.objects import Pod


def as_resized(stored: PodObject, sent: PodObject) -> PodObject:
    """We see all that the client sent, but the API server will keep only the new sizes."""
    spec = replace(
        stored.spec,
        containers=_resized(stored.spec.containers, sent.spec.containers),
        init_containers=_resized(stored.spec.init_containers, sent.spec.init_containers),
    )
    if sent.spec.resources:
        spec.resources = sent.spec.resources
    # A condition that calls the last resize infeasible says nothing of this one.
    return replace(stored, spec=spec, status=replace(stored.status, conditions=()))


def read_resized(reader: Reader, stored: PodObject, resized: PodObject) -> Pod:
    """An API server that cannot resize at the pod level drops that part, so assume the dearer."""
    pod = reader.pod(resized)
    other = reader.pod(
        replace(resized, spec=replace(resized.spec, resources=stored.spec.resources))
    )
    charge = {r: max(n, pod.charge.get(r, 0)) for r, n in other.charge.items()}
    return pod._replace(charge={**pod.charge, **charge})


def _resized(stored: tuple[Container, ...], sent: tuple[Container, ...]) -> tuple[Container, ...]:
    sizes = {each.name: each.resources for each in sent}
    return tuple(replace(each, resources=sizes.get(each.name, each.resources)) for each in stored)
