"""Making the sample package importable, with its entry points, without a build."""

import shutil
import tomllib
from pathlib import Path


def install_into(folder):
    """Lays the package out in `folder` as pip would. Put that folder on the path."""
    here = Path(__file__).parent
    project = tomllib.loads((here / "pyproject.toml").read_text())["project"]
    shutil.copytree(here / "sample_plugins", folder / "sample_plugins")
    info = folder / "sample_plugins-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: sample-plugins\nVersion: 1.0\n")
    lines = []
    for group, entries in project["entry-points"].items():
        lines += [f"[{group}]", *(f"{name} = {target}" for name, target in entries.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))
    return folder
