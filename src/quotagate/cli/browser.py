"""Opening a page for a person who is there to see it."""

import os
import sys
import webbrowser


def open_in_browser(url: str) -> bool:
    """Never from a script, and never a text browser, which would take over the terminal."""
    graphical = sys.platform != "linux" or any(
        map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))
    )
    return graphical and sys.stderr.isatty() and webbrowser.open(url)
