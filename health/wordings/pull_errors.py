"""Why an image can't be pulled, from the wordings of containerd, CRI-O, Docker and the registries behind them."""

from functools import lru_cache
from typing import NamedTuple

from health.util import lazy_re as re
from health.wordings.error_chains import LONGEST_ERROR, Reading, Wording, innermost
from health.wordings.lookups import LOOKUP_FAILED
from health.wordings.node_errors import FILESYSTEM_FAILS, NODE_WORDINGS

DOCKER_HUB = "docker.io"

_CHECK_CREDENTIALS = "{credentials}. Many registries also answer so if the repository's name is misspelled."
_CHECK_TRUST = (
    "Renew the certificate of {registry}, or add its authority to the runtime's trust on {node:node}. A registry "
    "without HTTPS must be listed as insecure there."
)
_SERVER_ERROR = (
    r"\b5\d\d (Internal|Bad Gateway|Service|Gateway|Origin|Web server)|(status|code|HTTP):? 5\d\d\b|: 5\d\d\s*$"
    r"|service unavailable|bad gateway"
)
_TOKEN_REQUEST = r"fetch \w+ token|bearer token"
_TOKEN_FAILS = (
    "registry-down",
    "the registry's token service fails",
    "Check the token service of {registry}, and its log.",
)
_ON_THE_NODE = (
    *NODE_WORDINGS,
    Wording(
        rf"dial unix.*|{FILESYSTEM_FAILS}|(mkdir|open|l?chown|mount) /\S+ permission denied",
        None,
        "its node's runtime fails",
        "The registry had no part in it. Check the runtime and its disk on {node:node}, or move the pod.",
    ),
)
_THROTTLED = Wording(
    "QPS exceeded",
    None,
    "the kubelet is rate-limiting its pulls",
    "It retries by itself. If that lasts, raise its registryPullQPS.",
)
_ELSEWHERE = (
    Wording(
        "pull policy of Never|ErrImageNeverPull",
        None,
        "it is not on the node, and imagePullPolicy is Never",
        "Set imagePullPolicy to IfNotPresent, or load the image onto the node.",
    ),
    Wording(
        "(invalid reference format|InvalidImageName).*",
        None,
        "that is no valid image name",
        "Correct the name. Look for capitals, spaces, an empty tag or an unfilled variable.",
    ),
    Wording(
        r"(short.name (mode is enforcing|resolution enforced|.{0,200}did not resolve)|no unqualified-search regis).*",
        "short-name",
        "its name is ambiguous without a registry, and the runtime refuses such short names",
        "Write the image with its registry, such as docker.io/{image} if it is Docker Hub's. Or give it an alias in "
        "the nodes' registries.conf. CRI-O enforces this from 1.34.",
    ),
    Wording(
        "Source image rejected.*|SignatureValidationFailed",
        None,
        "its signature is not accepted",
        "Sign the image with a key that the node's signature policy trusts.",
    ),
    Wording(
        r"(no match(ing manifest)? for|no image found in (manifest list|image index)|cannot be used on this platform"
        r"|does not (match|provide) the specified platform).*",
        "architecture",
        "it has no build for this node's platform",
        "Publish the image for {platform}, or keep the pod to other nodes with a kubernetes.io/arch nodeSelector.",
    ),
    Wording(
        r"(toomanyrequests|too many requests|rate.?limit|rate exceeded|quota exceeded|(status|code):? 429\b"
        r"|over the account limit).*",
        "rate-limit",
        "the registry is rate-limiting",
        "Pull from {registry} with an account (imagePullSecrets) or through a mirror, or wait for its limit to reset.",
    ),
    Wording("HTTP response to HTTPS client", "tls", "the registry does not speak HTTPS", _CHECK_TRUST),
    Wording(
        r"(x509|\btls: |certificate (verify|has expired|signed by)).*",
        "tls",
        "the registry's TLS certificate is not accepted",
        _CHECK_TRUST,
    ),
    Wording(
        # Go gives a proxy's refusal to connect as the bare words of its status, right after the request.
        r'(proxyconnect|proxy authentication required).*|\b(Get|Head|Post) "[^"]*": forbidden',
        "registry-down",
        "the proxy on the way to the registry fails or refuses it",
        "Check the proxy that the runtime on {node:node} uses, and its NO_PROXY.",
    ),
    Wording(
        # The registry's own name has been taken out of the error, so this is its token service or its storage.
        r"\blookup (?P<host>\w[\w-]*(\.[\w-]+)+)[ :].*",
        "registry-dns",
        "{host}, which the registry uses, does not resolve in DNS",
        "Check the resolver of {node:node}: pulls use the node's DNS, not the cluster's.",
    ),
    Wording(
        rf"({LOOKUP_FAILED}).*",
        "registry-dns",
        "the registry's name {registry} does not resolve in DNS",
        "Check the spelling of {registry}. If it is right, check the resolver of {node:node}: pulls use the node's "
        "DNS, not the cluster's.",
    ),
    Wording(
        rf"({_SERVER_ERROR}|(dial|read|write) tcp).*"
        r"|RegistryUnavailable|registry is unavailable|i/o timeout|handshake timeout|Client\.Timeout"
        r"|timeout awaiting|connection (refused|reset|timed out)|no route to host|network is unreachable"
        r"|http2: |stream error: |failed to copy.*EOF"
        rf'|(do request|pinging|{_TOKEN_REQUEST}|\b(Get|Head|Post) ").*(EOF|deadline exceeded)',
        "registry-down",
        "the registry can't be reached",
        "Check that {registry} is up, and that no firewall or proxy keeps {node:node} from it. The kubelet retries by "
        "itself.",
    ),
    Wording(rf"({_TOKEN_REQUEST}).*(\b404\b|not found).*", *_TOKEN_FAILS),
    Wording(
        r"could not fetch content descriptor.*not found|blob unknown.*|unknown blob.*",
        None,
        "the registry has its tag, but has lost a part of it",
        "Push {image} again. If {node:node} pulls through a mirror, check that too.",
    ),
    Wording(
        r"(?<!credentials )not found(?! in \$PATH)|(manifest|name)[ _]unknown|does not exist in the registry"
        r"|was deleted or has expired|(status|code):? 404\b",
        "not-found",
        "it does not exist",
        "Correct the image's name or tag, or push {image} to the registry.",
    ),
    Wording("does not exist or may require.*", "denied", "it does not exist, or access is denied", _CHECK_CREDENTIALS),
    Wording(
        r"denied|forbidden|(?<!failed to )(authenticat|authoriz)|no basic auth|insufficient_scope|invalid username"
        r"|(status|code):? 40[13]\b",
        "denied",
        "access is denied",
        _CHECK_CREDENTIALS,
    ),
    Wording(_TOKEN_REQUEST, *_TOKEN_FAILS),
)
PULL_WORDINGS = (*_ON_THE_NODE, _THROTTLED, *_ELSEWHERE)
# A URL, or an image's name. Either can hold any word, such as `authentication` or `ratelimit`.
_NAMES = re.compile(
    r"""(?<![\w./:@-])(?!i/o |input/output|fork/exec|username/password)[\w.:-]+/[^\s"\\]*[^\s"\\:,]"""
    r"""|(?<=image )\\?"[^\s"]*\""""
)
# The kubelet joins the errors of each credential that it tried, and CRI-O those of each way to pull.
_NEXT_ATTEMPT = re.compile(r", (?=rpc error|failed to pull|initializing source|Error response)|; artifact err", re.I)


class PullError(NamedTuple):
    # None if the error says nothing that is known.
    reading: Reading | None
    # Whether the registry answered with a server error, which shows that the node can reach it.
    is_server_error: bool
    # `filesystem` or `runtime`, if it is a fault of the node.
    node_fault: str
    # It says only that the kubelet is backing off, and not from what.
    is_bare: bool

    @property
    def detail(self) -> str | None:
        return self.reading.wording.detail if self.reading else None

    @property
    def is_local(self) -> bool:
        """Whether neither the image nor its registry had a part in it."""
        return bool(self.node_fault or (self.reading and self.reading.wording is _THROTTLED))


@lru_cache(maxsize=4096)
def read_pull_error(message: str, image: str = "") -> PullError:
    said = _NAMES.sub("", message[:LONGEST_ERROR])
    if image:
        said = said.replace(registry_of(image), "").replace(f" for {image.partition(':')[0]}", " for")
    is_server_error = re.search(_SERVER_ERROR, said, re.I) is not None
    # A full disk that a registry reports is its own.
    readings = [innermost(each, _ELSEWHERE if is_server_error else PULL_WORDINGS) for each in _NEXT_ATTEMPT.split(said)]
    # A credential that got as far as "not found" was accepted, so the refusal of another one is beside the point.
    reading = min(filter(None, readings), key=lambda reading: PULL_WORDINGS.index(reading.wording), default=None)
    node_fault = ""
    if reading and reading.wording in _ON_THE_NODE:
        node_fault = "filesystem" if re.search(FILESYSTEM_FAILS, said, re.I) else "runtime"
    is_bare = message == "ImagePullBackOff" or (message.startswith("Back-off pulling") and message.endswith('"'))
    return PullError(reading, is_server_error, node_fault, is_bare)


def registry_of(image: str) -> str:
    """The host that an image is pulled from, with its port."""
    first, slash, _ = image.partition("/")
    if not slash or not ("." in first or ":" in first or first == "localhost"):
        return DOCKER_HUB
    return DOCKER_HUB if first in ("index.docker.io", "registry-1.docker.io") else first.lower()


def repository_of(image: str) -> str:
    return re.sub(r":[^/]*$", "", image.partition("@")[0])
