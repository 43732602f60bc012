"""Outside data, read from a `shared` folder beside the checkout where there is one."""

import json

import pytest

from tests.support.paths import ROOT

SHARED = ROOT.parent / "shared"


def shared_path(relative):
    """The path of a shared file; skips the calling test where it is absent."""
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"needs ../shared/{relative}, which is not part of the project")
    return path


def conformance_cases(name):
    lines = shared_path(f"conformance/{name}.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]
