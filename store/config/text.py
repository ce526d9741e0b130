"""From the text of `kubevitals.yaml` to a `Config`, or to one line that says what is wrong and where."""

from pathlib import Path
from typing import Any

from health.checks.problems import problem_with
from health.dumps.bounded_yaml import load_documents
from health.dumps.files import first_garbled_line, read_data
from health.dumps.limits import MalformedError
from health.errors import InputError
from health.policy import Check
from health.util import lazy_re as re
from health.util.quantity import MIB
from store.config import Config
from store.config.misreadings import Misreadings
from store.config.reading import Reading, Refusal
from store.config.review import review
from store.config.shape import Place, SettingError, build

LARGEST_CONFIG = 4 * MIB
_ALL_ELSE_HOLDS = "All other settings are in use."
_SECRET_KEYS = ("webhook", "token", "routing_key", "apprise", "pagerduty", "slack")
# A webhook's address is its password, and a mistake can put it anywhere.
_URL = re.compile(r"[^\s'\"]*(?:://|\.[a-z]{2,}(?::\d+)?/)[^\s'\"]*")
_ODD_SPACE = "[\u00a0\u2000-\u200b\u202f\u3000]"
# They look like plain spaces, so YAML's own complaint about them is a riddle.
_ODD_SPACES = {
    re.compile(r" *\t\s*[^\s#]"): "it is indented with a tab, which YAML forbids; use spaces",
    # Not in a comment, and not between two words of a name.
    re.compile(rf"[^#]*(?:(?<!\w){_ODD_SPACE}|{_ODD_SPACE}(?!\w))"): (
        "it holds a non-breaking or other special space, as text copied from a web page does; use plain spaces"
    ),
}


def read_config(path: Path) -> Reading:
    text = ""
    lines: dict[Place, int] = {}
    secrets: list[str] = []
    misreadings = Misreadings()

    def note(place: Place, line: int, value: Any) -> Any:
        lines[place] = line
        if (
            isinstance(value, str)
            and len(value) > 8
            and any(word in str(part) for part in place for word in _SECRET_KEYS)
        ):
            secrets.append(value)
        return value

    def located(error: SettingError) -> MalformedError:
        place = error.place
        # What came through an alias has the line of the alias.
        line = next((lines[place[:end]] for end in range(len(place), 0, -1) if place[:end] in lines), 1)
        return MalformedError(f"{_dotted(place)}: {error}" if place else str(error), line)

    try:
        text = _text_in(path)
        documents = [(line, value) for line, value in load_documents(text, note) if value is not None]
        if len(documents) > 1:
            raise MalformedError("a second YAML document starts here; remove the `---` before it", documents[1][0])
        sections: list[tuple[object, Place]] = []
        written = documents[0][1] if documents else {}
        config = build(written, Config, lambda *section: sections.append(section), misreadings.screened)
        rules, broken_checks = config.all_rules, []
        for section, place in sections:
            review(section, place, rules)
            if isinstance(section, Check) and (problem := problem_with(section)):
                broken_checks.append(Refusal(located(SettingError(place, problem)).in_file(path), _ALL_ELSE_HOLDS))
        refusals = {each.place: Refusal(located(each).in_file(path), each.meanwhile) for each in misreadings}
        return Reading(config, refusals, is_blank=not documents, broken_checks=broken_checks)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except MalformedError as error:
        mistake = error
    except SettingError as error:
        mistake = located(error)
    mistake = _first_odd_space(text.split("\n")[: (mistake.line or 0) + 1]) or mistake
    problem = str(mistake)
    for secret in secrets:
        problem = problem.replace(secret, "<URL>")
    raise InputError(MalformedError(_URL.sub("<URL>", problem), mistake.line).in_file(path))


def _text_in(path: Path) -> str:
    with path.open("rb") as file:
        data = read_data(file, LARGEST_CONFIG)
    if line := first_garbled_line(data):
        raise MalformedError("it is not UTF-8; save the file as UTF-8", line)
    return bytes(data).decode()


def _first_odd_space(lines: list[str]) -> MalformedError | None:
    for number, line in enumerate(lines, 1):
        for odd_space, problem in _ODD_SPACES.items():
            if odd_space.match(line):
                return MalformedError(problem, number)
    return None


def _dotted(place: Place) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place).removeprefix(".")
