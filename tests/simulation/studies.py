"""Running `simulate` on a few rows."""

import json

from tests.support.commands import run, saved
from tests.support.manifests.written import quota

HOUR = 3600
# b borrows all the room, and loses half of it to a after an hour.
BORROWING = [*((f"b{n}", "b", 0, 4 * HOUR, 2) for n in range(2)), ("a", "a", HOUR - 30, HOUR, 2)]


def simulate(folder, rows, *flags, capacity="cpu=4", quotas=None, more_columns="cpu"):
    lines = [f"name,quota,submit,duration,{more_columns}", *(",".join(map(str, r)) for r in rows)]
    tree = saved(folder / "q.json", quotas or [quota("a", 2, 4), quota("b", 2, 4)])
    options = ("--quotas", tree, "--capacity", capacity, *flags)
    result = run("simulate", "-", *options, given="\n".join(lines))
    assert result.exit_code == 0, result.output
    return result


def figures(folder, rows, *flags, **options):
    return json.loads(simulate(folder, rows, "-o", "json", *flags, **options).stdout)
