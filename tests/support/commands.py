"""Running a command in this process, on manifests."""

import json

from click.testing import CliRunner

from quotagate.cli.main import main


def run(*arguments, given=()):
    """`given` is standard input: text, or a list of manifests."""
    text = given if isinstance(given, str) else json.dumps(given)
    return CliRunner().invoke(main, list(map(str, arguments)), input=text, catch_exceptions=False)


def saved(path, manifests):
    path.write_text(json.dumps(manifests))
    return path


def plan(manifests, *flags):
    result = run("plan", "-", "-o", "json", *flags, given=manifests)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def problems(manifests, *flags):
    result = run("validate", "-", "-o", "json", *flags, given=manifests)
    assert result.stdout, result.output
    found = json.loads(result.stdout)["problems"]
    assert result.exit_code == (1 if found else 0)
    return found


def broken_rules(manifests, *flags):
    return [problem["rule"] for problem in problems(manifests, *flags)]
