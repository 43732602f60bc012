"""JupyterHub's own KubeSpawner, with no hub. Its clients are global, so it gets its own process."""

import asyncio
import json
import os
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import pytest

needs_kubespawner = pytest.mark.skipif(
    not find_spec("kubespawner"), reason="needs KubeSpawner: pip install '.[integrations]'"
)
# A client that finds these takes the cluster in which the tests run for its own.
NOT_IN_A_POD = {"KUBERNETES_SERVICE_HOST": "", "KUBERNETES_SERVICE_PORT": ""}
POD = "jupyter-ada"


def spawn_notebook(cluster, **settings):
    """Returns the notebook's URL, and the messages that its user saw while it started."""
    command = [sys.executable, "-P", __file__, json.dumps(settings)]
    *progress, url = cluster.run(command, env=NOT_IN_A_POD).stdout.splitlines()
    return url, progress


async def _spawn(settings):
    from kubespawner import KubeSpawner

    user = SimpleNamespace(name="ada", id=1, url="/user/ada/")
    hub = SimpleNamespace(public_host="", url="/hub/", base_url="/hub/", api_url="/hub/api")
    spawner = KubeSpawner(_mock=True, user=user, hub=hub, **settings)
    # The hub bounds the whole start in the same way.
    start = asyncio.create_task(asyncio.wait_for(spawner.start(), spawner.start_timeout))
    async for step in spawner.progress():
        print(step["message"])
    print(await start, flush=True)
    os._exit(0)  # Its watches would run on, as they do in a hub.


if __name__ == "__main__":
    asyncio.run(_spawn(json.loads(sys.argv[1])))
