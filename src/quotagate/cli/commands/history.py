"""`quotagate history`."""

import gc
import math
import time
from collections.abc import Sequence

import click

from quotagate.cli.inputs.usage import open_history
from quotagate.cli.options import completions
from quotagate.cli.options.cluster import Target, all_namespaces_option, cluster_options
from quotagate.cli.render.history import print_history
from quotagate.common.errors import within
from quotagate.explain.subject import Subject
from quotagate.history.records import Workload
from quotagate.history.search import Query, find
from quotagate.history.times import parse_span
from quotagate.kube.client import Client
from quotagate.policies.model import Span
from quotagate.workloads.kinds.table import Kinds

_TEXT_LIMIT = 50


@click.command("history")
@click.argument("job", nargs=-1, metavar="[NAME | KIND/NAME]")
@click.option(
    "--quota",
    "-q",
    default="",
    metavar="NAME",
    help="Only this quota and those below it.",
    shell_complete=completions.quota_names,
)
@click.option("--member", default="", metavar="NAME", help="A QuotaPolicy says what a member is.")
@click.option(
    "--from",
    "--since",
    "first",
    metavar="WHEN",
    help="A day, a time or an age: tuesday, 2026-01-31, 2026-01-31T14:00Z, 36h, 7d. Days are UTC.",
)
@click.option("--to", "last", metavar="WHEN", help="Likewise. All of a day is included.")
@click.option("--on", "day", metavar="DAY", help="One day, such as yesterday or tuesday.")
@click.option("--evicted", is_flag=True, help="Only those that were evicted or stopped then.")
@click.option(
    "--limit",
    type=click.IntRange(0),
    help=f"The latest so many; 0 is all.  [default: {_TEXT_LIMIT} in text, or else all]",
)
@all_namespaces_option
@click.option(
    "-o",
    "--output",
    type=click.Choice(["text", "json", "yaml", "csv", "trace"]),
    default="text",
    show_default=True,
    help="A trace is what `quotagate simulate` reads.",
)
@cluster_options
def command(
    target: Target,
    job: Sequence[str],
    quota: str,
    member: str,
    first: str | None,
    last: str | None,
    day: str | None,
    evicted: bool,
    limit: int | None,
    all_namespaces: bool,
    output: str,
) -> None:
    """List past and present workloads, with their waits and evictions.

    It reads records that the leader keeps in the cluster, so it works while quotagate is down.

    \b
      quotagate history job/train -n vision
      quotagate history -n vision --evicted --on tuesday
      quotagate history --quota research --since 30d -o trace > month.csv
    """
    kind, namespace, name = _named(job)
    target = target._replace(namespace=namespace or target.namespace)
    namespace = namespace or ("" if all_namespaces else target.namespace or "")
    query = Query(name, kind, namespace, quota, member, *_span(first, last, day), evicted)
    if limit is None:
        limit = _TEXT_LIMIT if output == "text" else 0

    async def ask(client: Client) -> tuple[list[Workload], int]:
        history = await open_history(client, target)
        # One more shows whether any were left out.
        return await find(history, query, limit and limit + 1), history.index.until

    def show() -> int:
        found, until = target.run(ask)
        print_history(found[: limit or None][::-1], query, until, output)
        return len(found)

    # Records have no cycles, and there may be hundreds of thousands. They are freed in `show`.
    gc.disable()
    try:
        count = show()
    finally:
        gc.enable()
    if 0 < limit < count:
        click.echo(f"These are the latest {limit:,}. --limit 0 lists all.", err=True)


def _named(words: Sequence[str]) -> tuple[str, str, str]:
    """Kind, namespace and name. A name alone is of any kind."""
    if not words:
        return "", "", ""
    parts = "/".join(words).split("/")
    # As `usage --by job` prints it. Otherwise as `explain` takes it.
    if len(parts) == 3 and not Subject.is_kind(parts[0], Kinds()):
        return parts[1], parts[0], parts[2]
    if len(words) == 2 and not Subject.is_kind(parts[0], Kinds()):
        return parts[0], "", parts[-1]
    subject = Subject.parse(words, Kinds())
    if subject.kind == "Quota":
        raise click.UsageError(f"for a quota's workloads, give --quota {subject.name}")
    is_stated = len(parts) > 1 and not subject.doubt
    return subject.kind if is_stated else "", subject.namespace or "", subject.name


def _span(first: str | None, last: str | None, day: str | None) -> Span:
    if day and (first or last):
        raise click.UsageError("give --on, or --from and --to, not both")
    now = time.time()
    with within("--on" if day else "--from"):
        start = parse_span(given, now).start if (given := day or first) else 0
    with within("--on" if day else "--to"):
        end = parse_span(given, now).end if (given := day or last) else math.inf
    if day and start == end:
        raise click.UsageError("--on takes a day; for a time, give --from and --to")
    if start >= end:
        raise click.UsageError("--from is not before --to")
    return Span(start, end)
