"""Markdown in which text from clusters and users stays text."""

import re

from health.text.words import one_line

# Marks that could start markup, a mention, or a link that a renderer makes by itself.
_MARKUP = re.compile(r"[\\`*_\[\]<>|#~&@!$]|:(?=//)|(?<=www)\.|^[-+=]|(?<=^\d)[.)]")


def escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text, 4000))
