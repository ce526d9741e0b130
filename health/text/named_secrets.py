"""Mask a value that its name gives away, as in `DB_PASSWORD=…`, `{Passwd:…}` or `"apiKey": "…"`.

The same shapes occur in plain errors, whose words a diagnosis needs: `fetch token: EOF`, `dial tcp auth:8080`.
`tests/health/text/test_redaction.py` has examples of both.
"""

from functools import lru_cache

from health.util import lazy_re as re

MASK = "***"
# Every name of a secret holds one of these, in lower case.
HINTS = ("pass", "pw", "secret", "token", "credential", "sig", "auth", "jwt", "salt", "key", "_pat")

# Names, as lower-case words with spaces between.
_PASSWORD = re.compile(r"(?:password|passwd|passphrase|pwd|(?<!by)(?<!com)pass|(?:^| )pw)$")
_OTHER_SECRET = re.compile(
    r"(?:secret|token|credentials?|signature| pat|(?:^| )(?:sig|auth|authorization|jwt|salt)"
    r"|(?:api|access|account|app|auth|client|consumer|crypt|encryption|hmac|licen[cs]e|master|private|secret|session"
    r"|shared|signing|ssh|storage|subscription|tls) ?keys?)$"
)
# Any other name that ends in `_key` is a secret's, unless it is one of these.
_PLAIN_KEY = re.compile(r"(?:cache|foreign|label|partition|primary|public|sort|topology) key$")
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# `SECRET_KEY_BASE` is as secret as `SECRET_KEY`, where `SECRET_KEY_FILE` is not.
_IDLE_ENDING = re.compile(
    r"(?: (?:b|base|data|hash|hex|new|old|plain|raw|string|value|admin|dev|live|prod|production|staging|test|ro|rw))+$"
)

_QUOTE = r"""\\*+["']"""
_NAME_AND_JOINT = re.compile(
    r"(?<![\w.-])(?P<name>[\w.-]{2,100}+)(?P<joint>"
    # `{Name:TOKEN,Value:…}`, and the same in JSON or on two lines.
    rf"(?:{_QUOTE})?,?\s{{0,12}}(?:{_QUOTE})?[Vv]alue(?:{_QUOTE})?: ?"
    rf"|(?:{_QUOTE}|\])?(?: ?=> ?| = |=|%3[Dd]| ?:[ \t]*)"
    # `<password>…</password>`, `'--password', '…'` and `--password …`.
    rf"|>(?=[^<>\n]{{1,500}}</)|{_QUOTE}, ?(?={_QUOTE})| )"
)
# It ends at a quote with as many backslashes as its first one, or with its line if it was cut.
_QUOTED = re.compile(r"""(?:b|\[|Some\()?(?P<quote>\\*+["'])(?P<value>.*?)(?:(?<!\\)(?P=quote)|$)""", re.MULTILINE)
_IN_BRACES = re.compile(r"""\{(?P<value>[^\s{}:="]{1,200})\}""")
# A password may hold `&`, `;` or `,`, so those end it only before a space or another name.
_BARE = re.compile(
    r"""\[?(?P<value>(?:(?![&;,](?:[\w.-]{1,100}[=:]|[\s"']|$)|\\{1,15}["'nr]|</|%26"""
    r"""|[}\])]{1,9}[.,:;]?(?:[\s"']|$))[^\s"'])+)"""
)
# With a space in it, as in `;Password=two words;` and `'PASSWORD=two words'`.
_UP_TO = {end: re.compile(rf"(?P<value>[^\s={end}]+(?: [^\s={end}]+){{1,5}})(?={end})") for end in ";'"}

# Values that are no secret.
_SAYS_WHY = re.compile(
    r"\W*(?:|true|false|yes|no|null|none|nil|undefined|required|missing|empty|unset|invalid|expired|revoked|redacted"
    r"|EOF|timeout|unauthorized|unauthenticated|forbidden|denied|refused|cancell?ed|failed|error|unknown|malformed"
    r"|(?:invalid|insufficient|unsupported|access)_[a-z_]+|[a-z]+(?:error|exception)|up|down|ok|string|sig[a-z]{3,4})\W*",
    re.IGNORECASE,
)
_SECRETS_OWN_NAME = re.compile(r"[a-z][a-z0-9-]*/[a-z][a-z0-9.-]*")
# A structure's own fields are judged by their names, and an `Authorization` header keeps its scheme.
_HOLDS_MORE = re.compile(r"&?\{|map\[|(?:bearer|basic|token|apikey)(?!\S)", re.IGNORECASE)
_PORT_OR_TAG = re.compile(r"(?:v?\d{1,5}(?:\.\d+)*|latest)(?:[-/:].*)?")
# What an error goes on with: a word, a status, a path or a URL.
_WORD_OF_AN_ERROR = re.compile(r"[A-Za-z][a-z]*(?:[-/._][a-z]+)*:?|\d{3}:?|x509:|/.*|\w+://.*")
_AFTER_AN_OPTION = {"is", "are", "was", "must", "and", "or", "not", "cannot", "requires", "needs", "flag", "option"}
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[^/].{5,}")
_END_OF_FIELD = re.compile(r"""["'\\]|[ \t]*(?:[,;}\])\r\n]|$)""")
_NEXT_FIELD = re.compile(r" +[\w.-]{1,100}[=:]")


@lru_cache(maxsize=4096)
def _words_of(name: str) -> str:
    return _IDLE_ENDING.sub("", " ".join(_WORDS.findall(name)).lower())


def _is_password_name(name: str) -> bool:
    return name not in ("PWD", "OLDPWD") and _PASSWORD.search(_words_of(name)) is not None


def _is_secret_name(name: str) -> bool:
    words = _words_of(name)
    is_some_key = "_" in name and words.endswith(" key") and not _PLAIN_KEY.search(words)
    return is_some_key or _is_password_name(name) or _OTHER_SECRET.search(words) is not None


def without_named_secrets(text: str) -> str:
    parts, done = [], 0
    for named in _NAME_AND_JOINT.finditer(text):
        if named.start() >= done and _is_secret_name(named["name"]) and (found := _secret_after(named)):
            parts += [text[done : found.start("value")], MASK]
            done = found.end("value")
    return "".join([*parts, text[done:]])


def _secret_after(named: re.Match[str]) -> re.Match[str] | None:
    text, start = named.string, named.end()
    before = text[max(0, named.start() - 2) : named.start()]
    if quoted := _QUOTED.match(text, start) or _IN_BRACES.match(text, start):
        is_secret = _says_something(named["name"], quoted["value"]) and _is_quoted_secret(named, quoted, before)
        return quoted if is_secret else None
    up_to = _UP_TO.get(before[-1:] or ";") if named["joint"] == "=" else None
    if up_to and (words := up_to.match(text, start, start + 200)):
        return words
    # Its start is enough to judge it by. Reading all of it for every name would make a long text slow.
    opening = _BARE.match(text, start, start + 100)
    is_value = opening and _says_something(named["name"], opening["value"]) and not _HOLDS_MORE.match(opening["value"])
    return _BARE.match(text, start) if opening and is_value and _is_bare_secret(named, opening, before) else None


def _says_something(name: str, value: str) -> bool:
    return not (_SAYS_WHY.fullmatch(value) or (name == "secret" and _SECRETS_OWN_NAME.fullmatch(value)))


def _is_quoted_secret(named: re.Match[str], quoted: re.Match[str], before: str) -> bool:
    name, joint = named.group("name", "joint")
    if joint == " ":
        # Not `secret "db" not found`.
        return name.startswith("-") or name.lower() == "password"
    if joint.rstrip().endswith(","):
        # Not the list `['user', 'password', 'host']`.
        return name.startswith("-") or before.startswith("(")
    # Not `require-token: 'validation error: a token is required'`.
    return joint != ": " or quoted["value"].count(" ") < 3


def _is_bare_secret(named: re.Match[str], found: re.Match[str], before: str) -> bool:
    name, joint, value = named["name"], named["joint"], found["value"]
    if joint == " " and name.startswith("-"):
        return not value.startswith("-") and value not in _AFTER_AN_OPTION
    if joint == " ":
        return "_" in name and _RANDOM.fullmatch(value) is not None
    if ":" not in joint or "alue" in joint:
        return True
    # The end of a path, an image, a label's key or an ARN.
    if before.endswith(("/", ":")):
        return False
    if joint.endswith(":"):
        return not _is_address(name, value, before)
    # After a colon and a space comes the rest of an error as often as a value.
    text, end = found.string, found.end()
    if _WORD_OF_AN_ERROR.fullmatch(value):
        is_status = value.isdecimal() and not _is_password_name(name)
        return not is_status and _END_OF_FIELD.match(text, end) is not None
    return bool(_END_OF_FIELD.match(text, end) or _NEXT_FIELD.match(text, end) or _RANDOM.fullmatch(value))


def _is_address(name: str, value: str, before: str) -> bool:
    """A host with its port or an image with its tag, as `auth:8080` and `"get-token:stable"` are."""
    could_be_a_host = name.islower() and ("-" in name or not _is_password_name(name))
    return could_be_a_host and (_PORT_OR_TAG.fullmatch(value) is not None or before.endswith('"'))
