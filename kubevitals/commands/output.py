"""Write JSON, or text that fits a terminal. All text passes through here, so none can carry an escape of its own."""

import json
import os
import shutil
import sys
import textwrap
from collections.abc import Sequence

import msgspec

from health.text.parts import Text
from health.text.words import one_line

WIDEST, NARROWEST = 100, 60
STYLES = {
    "critical": "1;31",
    "warning": "1;33",
    "info": "36",
    "heading": "1",
    "quiet": "2",
    "command": "32",
    "good": "1;32",
}
LONGEST_TEXT = 10_000


def print_json(report: object) -> None:
    # The standard encoder escapes all that is not ASCII, which makes it safe for any terminal and locale.
    print(msgspec.json.format(json.dumps(msgspec.to_builtins(report))))


def print_text(text: str) -> None:
    """With `?` for what the output's encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, errors="replace").decode(encoding))


class Screen:
    def __init__(self) -> None:
        is_terminal = sys.stdout.isatty()
        self.has_colour = is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        self.width = max(NARROWEST, min(WIDEST, shutil.get_terminal_size().columns)) if is_terminal else WIDEST

    def blank(self) -> None:
        print()

    def text(self, text: str, *, indent: int = 0, lead: str = "", style: str = "") -> None:
        """A wrapped paragraph, hanging under the end of `lead`."""
        margin = " " * indent
        lines = textwrap.wrap(
            one_line(text, LONGEST_TEXT),
            self.width,
            initial_indent=margin + lead,
            subsequent_indent=margin + " " * len(lead),
            break_on_hyphens=False,
        )
        for line in lines:
            self._write(line, style)

    def command(self, command: str, *, indent: int) -> None:
        """Never wrapped, so that it can be copied."""
        self._write(f"{' ' * indent}$ {one_line(command, LONGEST_TEXT)}", "command")

    def steps(self, steps: Sequence[Text], *, indent: int) -> None:
        if steps:
            self.text("What to do:", indent=indent, style="heading")
        for step in steps:
            if step.is_command:
                self.command(step.plain, indent=indent + 2)
            else:
                self.text(step.plain, indent=indent + 2)

    def section(self, heading: str, entries: Sequence[str]) -> None:
        if entries:
            self.blank()
            self.text(heading, style="heading")
            for entry in entries:
                self.text(entry, indent=2, lead="- ")

    def _write(self, line: str, style: str) -> None:
        print_text(f"\x1b[{STYLES[style]}m{line}\x1b[0m" if style and self.has_colour else line)
