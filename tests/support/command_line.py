"""Run `kubevitals` in this process, as a shell would."""

import contextlib
import io
import json
import sys
from typing import NamedTuple
from unittest.mock import patch

import pytest

from kubevitals.cli import exit_code


class Run(NamedTuple):
    code: int
    output: str
    errors: str

    @property
    def report(self):
        return json.loads(self.output)


def kubevitals(*arguments, piped=b""):
    output, errors = io.StringIO(), io.StringIO()
    with (
        patch("sys.argv", ["kubevitals", *map(str, arguments)]),
        patch("sys.stdin", io.TextIOWrapper(io.BytesIO(piped))),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(errors),
        pytest.raises(SystemExit) as stopped,
    ):
        sys.exit(exit_code())
    return Run(stopped.value.code, output.getvalue(), errors.getvalue())


def kubectl_json(*items, kind="List"):
    return json.dumps({"apiVersion": "v1", "items": items, "kind": kind}, indent=4) + "\n"


def saved(folder, *items, name="dump.json"):
    (folder / name).write_text(kubectl_json(*items))
    return folder / name
