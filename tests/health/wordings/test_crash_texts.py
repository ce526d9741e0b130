import pytest

from health.wordings.crash_texts import read_crash
from tests.support.builders import findings_in, snapshot_of
from tests.support.shared_cause_builders import crashing, nodes

JAVA = """Exception in thread "main" org.postgresql.util.PSQLException: The connection attempt failed.
\tat org.postgresql.Driver.connect(Driver.java:297)
Caused by: java.net.UnknownHostException: db.shop
\tat java.base/java.net.Socket.connect(Socket.java:633)
\t... 12 more
"""
PYTHON = """Traceback (most recent call last):
  File "/app/main.py", line 9, in <module>
    open("/data/state.db", "w")
PermissionError: [Errno 13] Permission denied: '/data/state.db'
"""
KNOWN = [
    ("exec /app/server: exec format error", "architecture", "CPU"),
    ("standard_init_linux.go:228: exec user process caused: exec format error", "architecture", "CPU"),
    ("2030/01/01 11:59:30 listen tcp :8080: bind: address already in use", "port-in-use", "port 8080"),
    ("nginx: [emerg] bind() to 0.0.0.0:80 failed (98: Address in use)", "port-in-use", "port 80 "),
    ("Error: listen EADDRINUSE: address already in use :::3000", "port-in-use", "port 3000"),
    ("Web server failed to start. Port 8080 was already in use.", "port-in-use", "port 8080"),
    ("11:59:30 OSError: [Errno 98] Address already in use", "port-in-use", "its port"),
    (PYTHON, "permission", "/data/state.db"),
    ("/entrypoint.sh: line 4: /var/log/app.log: Permission denied", "permission", "/var/log/app.log"),
    ("listen tcp :443: bind: permission denied", "permission", "port 443"),
    (
        'mkdir() "/var/cache/nginx" failed (30: Read-only file system)',
        "permission",
        "/var/cache/nginx, which is read-only",
    ),
    ('pods is forbidden: User "system:serviceaccount:a:b" cannot list resource "pods"', "permission", "list pods"),
    ('could not connect: FATAL: password authentication failed for user "shop"', "credentials", "user shop"),
    ("Error 1045 (28000): Access denied for user 'root'@'10.0.0.4' (using password: YES)", "credentials", "user root"),
    ("WRONGPASS invalid username-password pair or user is disabled.", "credentials", "refused"),
    ("MongoServerError: Authentication failed.", "credentials", "refused"),
    ("ACCESS_REFUSED - Login was refused using authentication mechanism PLAIN", "credentials", "refused"),
    (JAVA, "dns", "db.shop"),
    ("panic: dial tcp: lookup redis on 10.96.0.10:53: no such host", "dns", "redis"),
    ("dial tcp: lookup redis on 10.96.0.10:53: read udp 10.1.1.1:4->10.96.0.10:53: connection refused", "dns", "redis"),
    ("Error: getaddrinfo ENOTFOUND mongo.data", "dns", "mongo.data"),
    ('nginx: [emerg] host not found in upstream "api:80"', "dns", "resolve api "),
    ("main.go:41: dial tcp 10.96.4.2:5432: connect: connection refused", "dependency", "10.96.4.2:5432"),
    ("Error: connect ECONNREFUSED 127.0.0.1:6379", "dependency", "127.0.0.1:6379"),
    ("CommunicationsException: Communications link failure", "dependency", "a service"),
]


@pytest.mark.parametrize(("text", "detail", "named"), KNOWN)
def test_the_fault_is_named(text, detail, named):
    finding = findings_in(snapshot_of(*nodes(), crashing("cart", "w1", said=text)))["container-failing", "cart-w1"]

    assert finding.detail == read_crash(text).detail == detail
    assert named in finding.summary


@pytest.mark.parametrize(
    "text",
    [
        "",
        'panic: pq: column "tax_id" does not exist',
        "WARN cache: connection refused, going on without it\nFATAL no licence",
        'level=warning msg="open /etc/hosts: permission denied"\nexiting',
        "dial tcp 10.0.0.1:5432: connection refused\nconnected to the database\nmigration 7 failed",
        "dial tcp 10.0.0.1:5432: connection refused\npanic: runtime error: index out of range",
        "connection refused\n" + "working\n" * 10,
        "\tat com.shop.UnauthorizedHandler.permission denied(Handler.java:3)",
        "ModuleNotFoundError: No module named 'unauthorized'",
        "KeyError: 'ECONNREFUSED'",
    ],
)
def test_what_does_not_say_why_it_ended_gets_no_detail(text):
    assert read_crash(text) is None
