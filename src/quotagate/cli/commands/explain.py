"""`quotagate explain`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import datetime

import click

from quotagate.cli.commands import completion
from quotagate.cli.evidence import evidence_of
from quotagate.cli.inputs.access import find_access, ignore, serve_settings
from quotagate.cli.options.cluster import Target, cluster_options
from quotagate.cli.options.settings import with_settings
from quotagate.cli.render.explanation import render_explanation
from quotagate.cli.render.output import output_option, print_data
from quotagate.cli.scenes import files_option, scene_of_files
from quotagate.common.errors import InputError
from quotagate.engine.model.decisions import Cause
from quotagate.explain.answer import Happening
from quotagate.explain.inquiry import Evidence, explain
from quotagate.explain.record import read_happenings, read_owner
from quotagate.explain.subject import Subject
from quotagate.kube.client import Client
from quotagate.kube.errors import ApiError
from quotagate.settings import decisions
from quotagate.settings.build import build_reader
from quotagate.settings.model import Values
from quotagate.state.listing import read_cluster
from quotagate.status.evictions import Evicted, recent_evictions

_SAME_MOMENT_SECONDS = 2


@click.command("explain")
@click.argument(
    "subject",
    nargs=-1,
    required=True,
    metavar="(POD | KIND/NAME | KIND NAME)",
    shell_complete=completion.subjects,
)
@files_option
@cluster_options
@output_option
@with_settings(decisions.SETTINGS, shown=(decisions.CAPACITY,))
def command(
    subject: Sequence[str], files: Sequence[str], target: Target, output: str, settings: Values
) -> None:
    """Say why something waits, and the smallest change that would let it start.

    KIND is pod, deployment, gang, quota, or a kind of job such as job, jobset or pytorchjob. For a
    pod that is evicted, or will be, it says who needs the room. It uses the settings that `serve`
    runs with; any that you give win.

    \b
      quotagate explain train-0 -n vision
      quotagate explain job/train -n vision
      quotagate explain quota vision
    """
    if files:
        asked = Subject.parse(subject, build_reader(settings).kinds)
        asked = asked._replace(namespace=asked.namespace or target.namespace or "default")
        evidence = Evidence(scene_of_files(files, settings, asked.namespace))
    else:
        asked, evidence = target.run(lambda client: _gather(client, subject, target, settings))
    answer = explain(asked, evidence)
    if output == "text":
        click.echo(render_explanation(answer))
    else:
        print_data(asdict(answer), output)


async def _gather(
    client: Client, words: Sequence[str], target: Target, settings: Values
) -> tuple[Subject, Evidence]:
    # An admin may have added kinds.
    kinds = build_reader(await serve_settings(client, target, settings, ignore)).kinds
    subject = Subject.parse(words, kinds)
    target = target._replace(namespace=subject.namespace or target.namespace)
    access = await find_access(client, target, settings)
    subject = subject._replace(namespace=access.namespace)
    try:
        evidence = evidence_of(access, await read_cluster(client, access.reach))
    except ApiError as error:
        if subject.doubt and error.status == 403:
            raise subject.or_unknown_kind(str(error)) from error
        raise
    happenings = await read_happenings(client, access.namespace)
    if happenings and access.reach.is_whole and any(map(_hides_a_name, happenings)):
        with suppress(ApiError, InputError):
            evictions = await recent_evictions(client, await target.home(client))
            happenings = [_with_name(each, access.namespace, evictions) for each in happenings]
    return subject, evidence._replace(
        happenings=happenings, owner=await read_owner(client, subject)
    )


def _hides_a_name(event: Happening) -> bool:
    return event.reason in (Cause.RECLAIMED, Cause.DISPLACED) and not event.needed_by


def _with_name(event: Happening, namespace: str, evictions: Sequence[Evicted]) -> Happening:
    """An event names no pod of another namespace. The leader's own list does."""
    if not _hides_a_name(event):
        return event
    key, time = f"{namespace}/{event.pod}", datetime.fromisoformat(event.time).timestamp()
    same = (e for e in evictions if e.pod == key and abs(e.time - time) <= _SAME_MOMENT_SECONDS)
    return replace(event, needed_by=next((each.for_pod for each in same), None))
