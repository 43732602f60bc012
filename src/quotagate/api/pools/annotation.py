"""The annotation `quotagate.io/pool`, which tells a pool's root quota what its profile says."""

from typing import NamedTuple

from quotagate.api.annotations import format_json
from quotagate.api.objects import Fields, Json, decode
from quotagate.common.errors import within
from quotagate.common.quantities import parse_non_negative, to_amounts, to_quantities
from quotagate.engine.model.amounts import NOTHING, Amounts
from quotagate.engine.model.selectors import Requirement, Selector


class Pool(NamedTuple):
    # None once the profile is gone: the pool then has no nodes of its own.
    nodes: Selector | None = None
    grows_to: Amounts = NOTHING
    # Whether the default tree keeps the pool's capacity too.
    is_shared: bool = False

    def __str__(self) -> str:
        grows_to = to_quantities(self.grows_to)
        return format_json({"nodes": self.nodes, "growsTo": grows_to, "shared": self.is_shared})


ORPHANED = Pool(is_shared=True)


class _Written(Fields):
    nodes: tuple[Requirement, ...] | None = None
    grows_to: Json | None = None
    shared: bool = False


def parse_pool(text: str) -> Pool:
    written = decode(text.encode(errors="replace"), _Written)
    with within("growsTo"):
        return Pool(written.nodes, to_amounts(parse_non_negative(written.grows_to)), written.shared)
