"""Mask a value that its name gives away, as in `DB_PASSWORD=…`, `{Passwd:…}` or `"apiKey": "…"`."""

import re
from functools import lru_cache

MASK = "***"
# Every name that `_is_secret_name` accepts holds one of these, in lower case.
HINTS = ("pass", "pw", "secret", "token", "credential", "sig", "auth", "cookie", "jwt", "salt", "key")

_PASSWORD = re.compile(r"(?:password|passwd|passphrase|pwd|(?:^| )pass|(?:^| )pw)$")
_OTHER_SECRET = re.compile(
    r"(?:secret|token|credentials?|signature|(?:^| )(?:sig|auth|authorization|cookie|jwt|salt)"
    r"|(?:api|access|account|app|auth|client|consumer|crypt|encryption|hmac|licen[cs]e|master|private|secret|session"
    r"|shared|signing|ssh|storage|subscription|tls) ?keys?)$"
)
# An environment variable that ends in `_KEY` is a secret, unless it is one of these.
_PLAIN_KEY = re.compile(r"(?:cache|foreign|label|partition|primary|public|sort|topology) key$")
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# `SECRET_KEY_BASE` is as secret as `SECRET_KEY`, where `SECRET_KEY_FILE` is not.
_IDLE_ENDING = re.compile(r"(?: (?:b|base|data|hash|hex|new|old|plain|raw|string|value))+$")

_QUOTE = r"""\\*+["']"""
_NAMED = re.compile(
    rf"(?<![\w.-])(?P<name>[\w.-]{{2,100}}+)(?P<joint>"
    # An environment variable as Kubernetes prints it, in JSON or as a Go struct.
    rf"(?:{_QUOTE})?,? ?(?:{_QUOTE})?[Vv]alue(?:{_QUOTE})?: ?"
    rf"|(?:{_QUOTE})?(?: ?=> ?| = |=|%3[Dd]| ?:[ \t]*)|>(?=[^<>\n]{{1,500}}</)| )"
)
# It ends at a quote with as many backslashes as its first one, or with its line if it was cut.
_QUOTED = re.compile(r"""(?:b|\[)?(?P<quote>\\*+["'])(?P<value>.*?)(?:(?<!\\)(?P=quote)|$)""", re.MULTILINE)
# A password may hold `&`, `;` or `,`, so those end it only before a space or another name.
_BARE = re.compile(r"""\[?(?P<value>(?:(?![&;,](?:[\w.-]{1,100}[=:]|[\s"']|$)|\\{1,15}["'n]|</|%26)[^\s"'])+)""")
_REST_OF_LINE = re.compile(r"(?P<value>[^\r\n]*\S)")
_CLOSING = "}])"
# A structure's own fields are judged by their names, and an `Authorization` header keeps its scheme.
_HOLDS_MORE = re.compile(r"&?\{|map\[|(?:bearer|basic|token)(?!\S)", re.IGNORECASE)
_ENDS_A_FIELD = re.compile(r"""[ \t]*(?:[,;\r\n"'\\]|$|[\w.-]{1,100}[=:])""")
_SAYS_NOTHING = re.compile(
    r"\W*(?:|true|false|yes|no|null|none|nil|undefined|required|missing|empty|unset|invalid|expired|EOF|redacted)\W*",
    re.IGNORECASE,
)
_PLAIN_WORDS = re.compile(r"[A-Za-z][a-z]*(?:[-/._][a-z]+)*[.:]?|\d{3}|\w+://.*")
_PORT_OR_TAG = re.compile(r"(?:v?\d{1,5}(?:\.\d+)*|latest)(?:[-/:].*)?")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[^/].{7,}")
_SECRETS_OWN_NAME = re.compile(r"[a-z][a-z0-9-]*/[a-z][a-z0-9.-]*")


@lru_cache(maxsize=4096)
def _words_of(name: str) -> str:
    return _IDLE_ENDING.sub("", " ".join(_WORDS.findall(name)).lower())


def _is_secret_name(name: str) -> bool:
    words = _words_of(name)
    is_variable_key = name.isupper() and words.endswith(" key") and not _PLAIN_KEY.search(words)
    return name not in ("PWD", "OLDPWD") and bool(
        is_variable_key or _PASSWORD.search(words) or _OTHER_SECRET.search(words)
    )


def without_named_secrets(text: str) -> str:
    parts, done = [], 0
    for named in _NAMED.finditer(text):
        if named.start() >= done and _is_secret_name(named["name"]) and (span := _secret_after(named)):
            parts += [text[done : span[0]], MASK]
            done = span[1]
    return "".join([*parts, text[done:]])


def _secret_after(named: re.Match[str]) -> tuple[int, int] | None:
    text, start = named.string, named.end()
    # Only a command's option is followed by its value after nothing but a space.
    if named["joint"] == " " and (not named["name"].startswith("--") or text.startswith("-", start)):
        return None
    if quoted := _QUOTED.match(text, start):
        return quoted.span("value") if _says_something(named["name"], quoted["value"]) else None
    before = text[max(0, named.start() - 40) : named.start()]
    is_line_of_a_file = named["joint"].startswith(": ") and re.search(r"\n[ \t]*\Z", before)
    pattern = _REST_OF_LINE if is_line_of_a_file else _BARE
    # Its start is enough to judge it by. Reading all of it for every name would make a long text slow.
    opening = pattern.match(text, start, start + 100)
    if opening and _is_bare_secret(named, opening, before) and (whole := pattern.match(text, start)):
        return whole.start("value"), whole.start("value") + len(whole["value"].rstrip(_CLOSING))
    return None


def _says_something(name: str, value: str) -> bool:
    return not (_SAYS_NOTHING.fullmatch(value) or (name == "secret" and _SECRETS_OWN_NAME.fullmatch(value)))


def _is_bare_secret(named: re.Match[str], found: re.Match[str], before: str) -> bool:
    name, joint, value = named["name"], named["joint"], found["value"].rstrip(_CLOSING)
    if not _says_something(name, value) or _HOLDS_MORE.match(value):
        return False
    if joint.strip() != ":":
        return True
    is_password = _PASSWORD.search(_words_of(name)) is not None
    if joint == ":":
        return not before.endswith(("/", ":")) and (is_password or not _is_address(name, value, before))
    # After a colon comes prose as often as a value: "failed to fetch token: timeout".
    is_prose = not is_password and re.search(r"[a-z] \Z", before) and _PLAIN_WORDS.fullmatch(value)
    return not is_prose and bool(_ENDS_A_FIELD.match(found.string, found.end()) or _RANDOM.fullmatch(value))


def _is_address(name: str, value: str, before: str) -> bool:
    """A host with its port or an image with its tag, as `auth:8080` and `"get-token:stable"` are."""
    return bool(_PORT_OR_TAG.fullmatch(value)) or (name.islower() and before.endswith('"'))
