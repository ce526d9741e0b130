"""The one door for text that others wrote: it masks credentials, and keeps hosts, users and digests.

A bare password looks like any other word, and stays. The patterns are our own because secret scanners are made for
source code: detect-secrets misses most of the forms that programs print.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import groupby
from operator import itemgetter

from health.text import named_secrets
from health.text.named_secrets import MASK
from health.util import lazy_re as re

_LOGIN = re.compile(
    r"(?<![a-z0-9+])(?P<scheme>[a-z][a-z0-9+]{0,30}:(?://|\\/\\/))"
    # A user may be a mail address, and a password may hold `/` and `@`. So the last `@` ends them.
    r"""(?P<user>[^\s:/?#"<>\[]{0,300})(?::(?P<password>(?:(?!://)[^\s"]){0,500}))?@(?!sha\d{3}:)""",
    re.IGNORECASE,
)
# With these, a login that has no password is a token.
_TOKEN_SCHEME = re.compile(r"(?:\w+\+)?(?:https?|wss?|nats|rediss?):.*", re.IGNORECASE)
_LONG_AND_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[^@]{24,}|(?=.*\d)(?=.*[a-z])(?=.*[A-Z])[^@]{12,}")
_PORT_AND_PATH = re.compile(r"\d{2,5}(?:(?P<query>[/?,].*=.*)|/.*)")


def _without_login(login: re.Match[str]) -> str:
    scheme, user, password = login.group("scheme", "user", "password")
    port = _PORT_AND_PATH.fullmatch(password or "")
    if port and user and (port["query"] or (scheme.startswith("http") and _is_host(user, port[0]))):
        # No login at all: the `@` is in the path or the query.
        return login[0]
    is_token = password in (None, "", "x-oauth-basic") and _TOKEN_SCHEME.fullmatch(scheme) and user not in ("", "git")
    user = MASK if is_token or _LONG_AND_RANDOM.fullmatch(user) else user
    return f"{scheme}{user}{'' if password is None else ':' + (password and MASK)}@"


def _is_host(name: str, port_and_path: str) -> bool:
    return "." in name or port_and_path.count("/") > 1 or "/@" in f"{port_and_path}@"


def _masking(pattern: str) -> Callable[[str], str]:
    """It keeps the pattern's first group, and masks the rest of the match."""
    return lambda text: re.sub(pattern, rf"\1{MASK}", text)


# Tokens that say who issued them: how they start, and what follows.
_ISSUED = {
    ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "npm_", "hf_", "dckr_pat_", "dop_v1_"): r"\w{27,}",
    ("glpat-", "gldt-", "glrt-", "glcbt-", "glptt-", "pypi-", "hvs.", "hvb.", "ya29.", "GOCSPX-"): r"[\w.-]{20,}",
    ("xoxa-", "xoxb-", "xoxp-", "xoxr-", "xoxs-", "xapp-"): r"\d[\w-]{10,}",
    ("sk_live_", "sk_test_", "rk_live_", "whsec_", "glsa_", "shpat_", "AGE-SECRET-KEY-"): r"\w{16,}",
    ("sk-", "AIza", "SG."): r"[\w.-]{35,}",
    ("AKIA", "ASIA"): r"[A-Z0-9]{16}\b",
    ("eyJ",): r"[\w-]{10,}\.[\w-]{10,}\.[\w-]*",
}
# The name of a pod or a host can start in the same way, but has no capitals and no `_`.
_NO_NAME = r"(?=[\w.-]{0,100}[A-Z_])"

# Each step runs only if the text, in lower case, holds one of its hints. Most texts hold none.
# Every repeat is bounded or anchored, so that no text makes a pattern slow.
_STEPS: list[tuple[tuple[str, ...], Callable[[str], str]]] = [
    # A colour's code between a name and its value would hide that they belong together.
    (("\x1b",), partial(re.sub, r"\x1b\[[\d;]*m", "")),
    (("private key",), _masking(r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----)(?:[^-]|-(?!----))*")),
    (("@",), partial(_LOGIN.sub, _without_login)),
    (("%40",), _masking(r"(?i)(%3A%2F%2F[\w.-]{0,100}%3A)[\w.%-]{1,500}(?=%40)")),
    # A login with no scheme: Go's `user:password@tcp(host)`, and the same before a host and its port.
    (("@tcp(", "@unix("), _masking(r"""(\b\w{1,64}:)(?!//)(?:(?![\w@.-]{1,64}:)[^\s"]){1,200}(?=@(?:tcp|unix)\()""")),
    (("@",), _masking(r"""((?<![^\s"'=(])[\w.-]{1,64}:)(?!//)[^\s"]{1,200}(?=@(?!sha\d)(?:[\w.-]+:\d|/))""")),
    # Options that mean a password only to these programs.
    (("curl",), _masking(r"""(\s(?:-u|--user) ["']?[^\s:]{1,100}:)[^\s"']+""")),
    (("mysql", "mariadb"), _masking(r"""(\b(?:mysql|mariadb)[^\n]{0,200}?[ '"]-p)[^\s"']+""")),
    (("-cli", "login", "sshpass"), _masking(r"((?:-cli [^\n]{0,200}?-a|(?:login|sshpass) [^\n]{0,200}?(?<= )-p) )\S+")),
    (("auth=(",), _masking(r"(auth=\('[^'\n]{0,100}', ')[^'\n]+")),
    (("cookie",), _masking(r"""(?i)(cookie["']?: ["']?)(?=[\w.-]{1,100}=)[^\r\n\\"']+""")),
    # A parser that meets a `/` in a URL's password takes what comes before it for a port, and quotes that.
    (("invalid port", "port could"), _masking(r"""(invalid port \\*":|cast to integer value as ')[^\s"'\\]+""")),
    (
        ("bearer", "authorization"),
        _masking(
            r"(?i)((?:\bBearer|Authorization\W{1,8}(?:Basic|Token|ApiKey)) +)"
            r'(?!tokens?\b|auth|credential|required|\w+=\W*")[\w.~+/=-]{6,}'
        ),
    ),
    (("key=",), _masking(r"""((?:[?&]|&amp;)key=)[^\s&"'\\]+""")),
    (("identified by",), _masking(r"(IDENTIFIED BY ')[^'\n]+")),
    (
        ("hooks.slack", "webhook", "api.telegram"),
        _masking(
            r"(hooks\.slack\.com/\w+/|discord(?:app)?\.com/api/webhooks/|\.office\.com/webhookb2/|telegram\.org/bot)"
            r"[\w/@:-]*\w"
        ),
    ),
    (named_secrets.HINTS, named_secrets.without_named_secrets),
    *(
        (
            tuple(start.lower() for start in starts),
            _masking(rf"((?<![\w-])){_NO_NAME}(?:{'|'.join(map(re.escape, starts))}){rest}"),
        )
        for starts, rest in _ISSUED.items()
    ),
]
# Grouped by first letter, which more than halves the time. Every crashing pod has a message of its own.
_ANY_HINT = re.compile(
    "|".join(
        f"{re.escape(first)}(?:{'|'.join(re.escape(hint[1:]) for hint in alike)})"
        for first, alike in groupby(sorted({hint for hints, _ in _STEPS for hint in hints}), itemgetter(0))
    )
)


@lru_cache(maxsize=4096)
def redacted(text: str) -> str:
    """Redacting it a second time changes nothing. Cut a text only afterwards, or half a secret may be left."""
    lowered = text.lower()
    if _ANY_HINT.search(lowered):
        for hints, step in _STEPS:
            if any(map(lowered.__contains__, hints)):
                text = step(text)
    return text
