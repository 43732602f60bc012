"""`serve --shadow`: the view alone. It takes no lease and writes nothing."""

from quotagate.service.tasks import wait_until
from quotagate.service.view.cluster import ClusterView


class Shadow:
    def __init__(self, view: ClusterView) -> None:
        self._view = view
        self._loaded = False

    async def run(self) -> None:
        self._loaded = await wait_until(lambda: self._view.current)

    async def wind_down(self) -> None:
        self._loaded = False

    def not_serving(self) -> str | None:
        return None if self._loaded else "the cluster has not been read yet"

    def unready(self) -> str | None:
        return self.not_serving()
