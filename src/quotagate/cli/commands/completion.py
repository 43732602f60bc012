"""`quotagate completion`, and the completer that kubectl runs."""

import sys

import click
from click.shell_completion import ShellComplete, get_completion_class

from quotagate.cli.main import main

_PROGRAM, _VARIABLE = "quotagate", "_QUOTAGATE_COMPLETE"
# The last line of an answer to kubectl tells the shell what else to do.
_OFFER_FILES, _NO_FILES = 0, 4


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def command(shell: str) -> None:
    """Print the script that completes `quotagate` in a shell.

    \b
      source <(quotagate completion bash)

    `kubectl quotagate` needs only kubectl's own completion.
    """
    completer = get_completion_class(shell)
    assert completer is not None
    click.echo(completer(main, {}, _PROGRAM, _VARIABLE).source())


def complete_for_kubectl() -> None:
    """The program `kubectl_complete-quotagate`, which kubectl runs with the words typed so far."""
    *words, incomplete = sys.argv[1:] or [""]
    flag, equals, value = incomplete.partition("=")
    if equals and flag.startswith("-"):
        words, incomplete = [*words, flag], value
    items = ShellComplete(main, {}, _PROGRAM, _VARIABLE).get_completions(words, incomplete)
    offers = [item for item in items if item.type == "plain"]
    for offer in offers:
        summary = (offer.help or "").partition("\n")[0]
        click.echo(f"{offer.value}\t{summary}".rstrip())
    click.echo(f":{_OFFER_FILES if len(offers) < len(items) else _NO_FILES}")
