"""Commands as the docs give them."""

import re

from tests.support.paths import ROOT


def commands_in(page, heading):
    """The shell blocks of one section."""
    text = (ROOT / "docs" / page).read_text()
    section = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
