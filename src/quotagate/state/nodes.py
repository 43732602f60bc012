"""The nodes."""

import math
import pickle

from quotagate.api.objects import NodeObject
from quotagate.common.listeners import Listeners
from quotagate.engine.model.objects import Node
from quotagate.kube.resources import NODES
from quotagate.state.store import EngineHolder, Store


class NodeStore(Store[NodeObject]):
    def __init__(self, holder: EngineHolder, *, is_watched: bool) -> None:
        super().__init__(NODES, NodeObject, holder)
        self.by_name: dict[str, Node] = {}
        # Pickled, and only once `keep_objects` has been called.
        self.objects: dict[str, bytes] | None = None
        # Each is told a node as it was and as it is, with None for no node.
        self.listeners: Listeners[[Node | None, Node | None]] = Listeners()
        self._is_watched = is_watched
        self._catalog = holder.reader.related.catalog

    def keep_objects(self) -> None:
        """So that a node can be read again when its ResourceSlices change."""
        self.objects = self.objects or {}

    def read_again(self, key: str) -> None:
        if self.objects and key in self.objects:
            self.put(key, pickle.loads(self.objects[key]))

    def put(self, key: str, stored: NodeObject) -> str | None:
        self._catalog.anchor = self._catalog.anchor or key
        node, fault = self._holder.reader.node(stored)
        if self.objects is not None:
            self.objects[key] = pickle.dumps(stored)
        self.set(self._since_it_began(node))
        return fault

    def _since_it_began(self, node: Node) -> Node:
        """A later write can move the time of a cordon, and a cluster may keep no such time."""
        known, since = self.by_name.get(node.name), node.unavailable_since
        if since is None:
            return node
        if known and known.unavailable_since is not None:
            return node._replace(unavailable_since=known.unavailable_since)
        is_unknown = since == -math.inf and self._is_watched
        return node._replace(unavailable_since=self._holder.now()) if is_unknown else node

    def set(self, node: Node) -> None:
        old, self.by_name[node.name] = self.by_name.get(node.name), node
        self._holder.engine.set_node(node, self._holder.now())
        self.listeners.tell(old, node)

    def drop(self, key: str) -> None:
        old = self.by_name.pop(key, None)
        self._holder.engine.remove_node(key)
        self.listeners.tell(old, None)
        if self.objects:
            self.objects.pop(key, None)
        if self._catalog.anchor == key:
            self._catalog.anchor = next(iter(self.by_name), None)
            self.read_again(self._catalog.anchor or "")

    def refill(self) -> None:
        for node in self.by_name.values():
            self._holder.engine.set_node(node, self._holder.now())
