import pytest

from health.wordings.crash_texts import read_crash
from health.wordings.lookups import host_looked_up, is_failed_lookup
from health.wordings.node_errors import hint_in_output
from health.wordings.pull_errors import read_pull_error

FAILED = {
    "dial tcp: lookup db.shop on 10.96.0.10:53: no such host": "db.shop",
    "dial tcp: lookup db.shop on 10.96.0.10:53: server misbehaving": "db.shop",
    "dial tcp: lookup db: i/o timeout": "db",
    "dial tcp: lookup db: Try again": "db",
    "java.net.UnknownHostException: db.shop": "db.shop",
    "Error: getaddrinfo ENOTFOUND db.shop": "db.shop",
    "Error: getaddrinfo EAI_AGAIN db.shop": "db.shop",
    "socket.gaierror: [Errno -2] Name or service not known": "",
    "socket.gaierror: [Errno -3] Temporary failure in name resolution": "",
    "curl: (6) Could not resolve host: db.shop": "db.shop",
    'could not translate host name "db" to address': "db",
    "nc: bad address 'db'": "db",
    "mount.nfs: Failed to resolve server nas.example: Name or service not known": "nas.example",
    "mount error: could not resolve address for nas.example: Unknown error": "nas.example",
}


@pytest.mark.parametrize(("line", "host"), FAILED.items())
def test_a_failed_lookup_is_one_wherever_it_is_read(line, host):
    assert is_failed_lookup(line)
    assert host_looked_up(line) == host
    assert read_crash(line).detail == "dns"
    assert read_pull_error(line).detail == "registry-dns"
    assert hint_in_output(line) == "network"


@pytest.mark.parametrize(
    "line",
    [
        "Could not resolve placeholder 'db.url' in value",
        "Could not resolve dependencies for project shop",
        "failed to resolve reference: unexpected end of JSON input",
        "unresolved import",
        "cache lookup failed: key is empty",
    ],
)
def test_other_things_are_resolved_and_looked_up_too(line):
    assert not is_failed_lookup(line)
    assert hint_in_output(line) == ""
