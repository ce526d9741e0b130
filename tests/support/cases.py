"""The saved incidents in `tests/health/cases`."""

import gzip
import json
from datetime import datetime
from pathlib import Path

from workers.demo.recordings import read_recording

CASES = Path(__file__).parent.parent / "health" / "cases"
ANSWERS = json.loads((CASES / "answers.json").read_text())


def objects_of(name):
    answer = ANSWERS[name]
    if "recording" in answer:
        return read_recording(answer["recording"])[datetime.fromisoformat(answer["at"])]
    return json.loads(gzip.decompress((CASES / f"{name}.json.gz").read_bytes()))["items"]
