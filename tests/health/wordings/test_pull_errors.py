import pytest

from health.wordings.pull_errors import read_pull_error, registry_of

IMAGE = "images.example/shop/api:2"
URL = "https://images.example/v2/shop/api/manifests/2"
CONTAINERD = f'Failed to pull image "{IMAGE}": failed to pull and unpack image "{IMAGE}": failed to resolve reference: '
REQUEST = f'{CONTAINERD}failed to do request: Head "{URL}": '
TOKEN = f"{CONTAINERD}failed to authorize: failed to fetch anonymous token: "
UNPACK = f'rpc error: code = NotFound desc = failed to pull and unpack image "{IMAGE}": '
CRI_O = f"initializing source docker://{IMAGE}: "
PING = f'{CRI_O}pinging container registry images.example: Get "https://images.example/v2/": '
DOCKER = "rpc error: code = Unknown desc = Error response from daemon: "

ERRORS = {
    "not-found": [
        f"{CONTAINERD}{IMAGE}: not found",
        f"{CRI_O}reading manifest 2 in images.example/shop/api: manifest unknown",
        f"{DOCKER}manifest for {IMAGE} not found: manifest unknown: Requested image not found",
        f"{DOCKER}unknown: artifact shop/api:2 not found",
        f"{CRI_O}unknown: Tag 2 was deleted or has expired. To pull, revive via time machine",
        f"[{CONTAINERD}{IMAGE}: not found, {CONTAINERD}failed to fetch anonymous token: 401 Unauthorized]",
        f"[{TOKEN}401 Unauthorized, {CONTAINERD}{IMAGE}: not found]",
    ],
    "denied": [
        f"{CONTAINERD}pull access denied, repository does not exist or may require authorization: insufficient_scope",
        f"{CONTAINERD}unexpected status from HEAD request to {URL}: 403 Forbidden",
        f"{CONTAINERD}pulling from host images.example failed with status code [manifests 2]: 401 Unauthorized",
        f"{TOKEN}unexpected status from GET request to https://images.example/token: 403 Forbidden",
        f"{DOCKER}Get {URL}: no basic auth credentials",
        f"{DOCKER}denied: Your authorization token has expired. Reauthenticate and try again.",
        f'{DOCKER}denied: Permission "artifactregistry.repositories.downloadArtifacts" denied on resource',
        f"{CRI_O}unable to retrieve auth token: invalid username/password",
        f"{CRI_O}Requesting bearer token: invalid status code from registry 403 (Forbidden)",
    ],
    "rate-limit": [
        f"{CONTAINERD}unexpected status code {URL}: 429 Too Many Requests - Server message: toomanyrequests",
        f"{TOKEN}unexpected status: 429 Too Many Requests",
        f"{DOCKER}toomanyrequests: Rate exceeded",
        f"{CONTAINERD}503 Egress is over the account limit.",
    ],
    "registry-dns": [
        f"{REQUEST}dial tcp: lookup images.example on 10.0.0.2:53: no such host",
        f'{TOKEN}Get "https://auth.example/token": dial tcp: lookup auth.example: no such host',
        f"{REQUEST}dial tcp: lookup images.example: Try again",
        f"{PING}dial tcp: lookup images.example on 10.0.0.2:53: read udp 10.0.0.9:4->10.0.0.2:53: i/o timeout",
    ],
    "registry-down": [
        f"{CONTAINERD}unexpected status from HEAD request to {URL}: 503 Service Unavailable",
        f"{CONTAINERD}failed to authorize: failed to fetch oauth token: unexpected status: 502 Bad Gateway",
        f"{REQUEST}dial tcp 10.0.0.5:443: connect: connection refused",
        f"{REQUEST}net/http: TLS handshake timeout",
        f"{REQUEST}EOF",
        f'{TOKEN}Get "https://images.example/token?scope=repository%3Ashop%2Fapi%3Apull": EOF',
        f'{TOKEN}Get "https://images.example/token": context deadline exceeded',
        f'{TOKEN}Get "https://images.example/token": http2: server sent GOAWAY and closed the connection',
        f"{TOKEN}unexpected status: 520",
        f'{TOKEN}Get "https://images.example/token": an error that nobody has seen',
        f"{TOKEN}unexpected status: 404 Not Found",
        f"{REQUEST}dial tcp 10.0.0.5:443: connect: permission denied",
        f"{CONTAINERD}500 Internal Server Error - Server message: unknown: database not found",
        f"{CRI_O}unable to retrieve auth token: invalid username/password: 503 Service Unavailable",
        f"{PING}dial tcp 10.0.0.5:443: i/o timeout",
        f"{DOCKER}received unexpected HTTP status: 500 Internal Server Error",
        f"{DOCKER}Get {URL}: net/http: request canceled (Client.Timeout exceeded while awaiting headers)",
    ],
    "tls": [
        f"{REQUEST}tls: failed to verify certificate: x509: certificate signed by unknown authority",
        f"{PING}http: server gave HTTP response to HTTPS client",
    ],
    "architecture": [
        f"rpc error: code = NotFound desc = {CONTAINERD}no match for platform in manifest: not found",
        "no matching manifest for linux/arm64/v8 in the manifest list entries",
        'choosing image instance: no image found in image index for architecture arm64, variant "v8", OS linux',
    ],
    None: [
        f'Back-off pulling image "{IMAGE}"',
        'Back-off pulling image "envoyproxy/ratelimit:1"',
        'Back-off pulling image "authentication"',
        "pull QPS exceeded",
        f"{UNPACK}failed to extract layer sha256:aa: failed to get reader from content store: content digest "
        "sha256:bb: not found",
        f"{UNPACK}failed to prepare extraction snapshot: parent snapshot sha256:aa does not exist: not found",
        f"{UNPACK}failed to copy: httpReadSeeker: failed open: could not fetch content descriptor sha256:aa "
        "(application/vnd.oci.image.layer.v1.tar+gzip) from remote: not found",
        f"{UNPACK}a step that nobody has seen",
        f"{UNPACK}failed to extract layer sha256:aa: fork/exec /usr/bin/unpigz: permission denied",
        'error getting credentials - err: exec: "docker-credential-ecr": executable file not found in $PATH',
        "rpc error: code = Unavailable desc = error reading from server: EOF",
        f"{CONTAINERD}failed to extract layer: context deadline exceeded",
        f"{CONTAINERD}write /var/lib/containerd/ingest/data: no space left on device",
        "dial unix /run/containerd/containerd.sock: connect: connection refused",
    ],
}


@pytest.mark.parametrize(("detail", "message"), [(detail, each) for detail, all_ in ERRORS.items() for each in all_])
def test_a_pull_error_is_understood_in_each_runtimes_wording(detail, message):
    assert read_pull_error(message, IMAGE).detail == detail


def test_words_in_an_images_name_say_nothing():
    message = f"{DOCKER}pull access denied for ratelimit, repository does not exist"

    assert read_pull_error(message, "ratelimit:1").detail == "denied"


@pytest.mark.parametrize(
    ("image", "host"),
    [
        ("nginx:1.27", "docker.io"),
        ("team/api", "docker.io"),
        ("index.docker.io/team/api", "docker.io"),
        ("localhost/api", "localhost"),
        ("images:5000/api@sha256:00", "images:5000"),
        (IMAGE, "images.example"),
    ],
)
def test_an_images_registry(image, host):
    assert registry_of(image) == host


@pytest.mark.parametrize(
    ("message", "why"),
    [
        (f'{UNPACK}failed to commit snapshot extract-1: lease "123": not found', "runtime has lost"),
        (f'{UNPACK}failed to unpack image: missing parent "k8s.io/14/sha256:aa" bucket: not found', "runtime has lost"),
        (f"{REQUEST}Proxy Authentication Required", "proxy"),
        (f"{REQUEST}Forbidden", "proxy"),
        (f"{REQUEST}proxyconnect tcp: dial tcp: lookup proxy.example: no such host", "proxy"),
        (
            f'{TOKEN}Get "https://auth.example/token": dial tcp: lookup auth.example: no such host',
            "auth.example,",
        ),
        (f"{REQUEST}dial tcp: lookup images.example: no such host", "the registry's name images.example"),
        (f"{CONTAINERD}unexpected status from HEAD request to {URL}: 403 Forbidden", "access is denied"),
    ],
)
def test_the_fault_is_put_where_it_is(message, why):
    reading = read_pull_error(message, IMAGE).reading

    assert why in reading.wording.why.format(registry="images.example", **reading.names)


@pytest.mark.parametrize(
    ("message", "node_fault", "is_local"),
    [
        (f"{UNPACK}write /var/lib/containerd/ingest/data: no space left on device", "filesystem", True),
        (f"{UNPACK}open /var/lib/containerd/ingest/data: too many open files", "filesystem", True),
        (f"{UNPACK}content digest sha256:bb: not found", "runtime", True),
        ("dial unix /run/containerd/containerd.sock: connect: connection refused", "runtime", True),
        ("pull QPS exceeded", "", True),
        (f"{CONTAINERD}500 Internal Server Error - Server message: no space left on device", "", False),
        ('failed to resolve reference "images.example/inotify-tools:1": not found', "", False),
    ],
)
def test_whether_it_is_the_nodes_fault(message, node_fault, is_local):
    error = read_pull_error(message, IMAGE)

    assert (error.node_fault, error.is_local) == (node_fault, is_local)


@pytest.mark.parametrize(
    ("message", "is_server_error"),
    [
        (f"{CONTAINERD}unexpected status from HEAD request to {URL}: 503 Service Unavailable", True),
        (f"{TOKEN}unexpected status: 520", True),
        ('Failed to pull image "images.example/api:512": dial tcp 10.0.0.5:443: i/o timeout', False),
    ],
)
def test_only_a_status_shows_that_the_registry_answered(message, is_server_error):
    assert read_pull_error(message).is_server_error is is_server_error
