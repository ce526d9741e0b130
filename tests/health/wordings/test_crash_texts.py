import json
import time

import pytest

from health.pods.log_tails import last_lines, tail_of
from health.wordings import crash_texts
from health.wordings.crash_texts import failure_line, read_crash
from health.wordings.hosts import addresses_in
from tests.support.builders import findings_in, merged, snapshot_of
from tests.support.call_builders import app, diagnosed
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
    ("read tcp 10.1.2.3:46178->10.20.3.198:6379: i/o timeout", "dependency", "reach 10.20.3.198:6379"),
    ("curl: (7) Failed to connect to sessions port 8080 after 68 ms", "dependency", "sessions:8080"),
    ("dd: error writing '/wal/segment': No space left on device", "disk-full", "/wal/segment"),
    ("FATAL: sorry, too many clients already", "too-many-connections", "too many"),
    ("ERROR: cannot execute INSERT in a read-only transaction", "read-only-database", "read-only"),
    ('Get "https://pay.example.com/v1": x509: certificate has expired', "tls", "pay.example.com"),
    ("dial tcp 10.96.0.5:5432: connect: operation not permitted", "dependency", "10.96.0.5:5432"),
    ('connection to server at "db" (10.96.0.5), port 5432 failed: timeout expired', "dependency", "db:5432"),
    ("ERROR 2003 (HY000): Can't connect to MySQL server on 'mysql:3306' (111)", "dependency", "mysql:3306"),
    ("Error: P1001: Can't reach database server at `db`:`5432`", "dependency", "db:5432"),
    ("Unable to connect to redis/<unresolved>:6379", "dependency", "redis:6379"),
    ("System.ApplicationException: Wasn't able to connect to redis", "dependency", "a service"),
    ("wait-for-it.sh: timeout occurred after waiting 15 seconds for db:5432", "dependency", "db:5432"),
    ("Connection refused, see https://docs.example.com/errors", "dependency", "a service"),
    ("failed to lookup address information: Name or service not known", "dns", "a name"),
    ("panic: not authorized on geo-db to execute command", "credentials", "refused"),
    (
        "[20] PANIC:  No space left on device\n[77] FATAL:  the database system is in recovery mode",
        "disk-full",
        "space",
    ),
    (
        '{"s":"E","msg":"WiredTiger error","attr":{"message":"/data/j: No space left on device"}}',
        "disk-full",
        "/data/j",
    ),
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
        'failed to connect to `host=db`: server error (FATAL: database "shop" does not exist)',
        "WRN dial tcp 10.0.0.1:80: connection refused\nFTL no licence",
        "traces export: dial tcp 10.0.0.1:4317: connection refused\npanic: no licence",
        'retrying: connection refused\npanic: environment variable "CART_ADDR" not set',
        "chown: /data: Operation not permitted\nBad directive or wrong number of arguments",
        '[77] FATAL:  password authentication failed for user "a"\n[1] PANIC:  no valid checkpoint',
        '10.0.0.1 - - "GET /admin HTTP/1.1" 401 Unauthorized',
        "no such command\nFlags:\n  --timeout duration   connection timeout",
    ],
)
def test_what_does_not_say_why_it_ended_gets_no_detail(text):
    assert read_crash(text) is None


def frames(count):
    return [f"\tat com.shop.Step{number}.run(Step.java:{number})" for number in range(count)]


TRACE = [
    "INFO starting",
    "org.postgresql.util.PSQLException: Connection to db.data:5432 refused.",
    *frames(60),
    "Caused by: java.net.ConnectException: Connection refused",
    *frames(60),
    "\t... 31 common frames omitted",
]
AS_WRITTEN = {
    "plain": TRACE,
    "with kubectl's times": [f"2030-01-01T11:59:30.123456789Z {line}" for line in TRACE],
    "from the runtime's file": [f"2030-01-01T11:59:30.1+02:00 stderr F {line}" for line in TRACE],
    "from Docker's file": [json.dumps({"log": f"{line}\n", "stream": "stderr"}) for line in TRACE],
    "in colour, with Windows line ends": [f"\x1b[31m{line}\x1b[0m\r" for line in TRACE],
    "as one JSON record": [json.dumps({"level": "ERROR", "message": "failed", "stack_trace": "\n".join(TRACE[1:])})],
    "Node.js": [
        "Error: connect ECONNREFUSED db.data:5432",
        *frames(30),
        "  errno: -111,",
        "  code: 'ECONNREFUSED',",
        "}",
    ],
    "Node.js, with the error's fields and npm's advice": [
        "ServerSelectionError: connect ECONNREFUSED db.data:5432",
        *["    stale: false,"] * 12,
        *["npm ERR! Failed at the start script."] * 12,
    ],
    "Ruby": ["PG::ConnectionBad: connection to db.data:5432 refused", *["/app/db.rb:9:in `connect'"] * 30],
    "Python": [
        "Traceback (most recent call last):",
        *['  File "/app/db.py", line 9, in connect', "    raise ValueError(error)", "    ^^^^^"] * 30,
        'OperationalError: connection to server at "db.data" (10.96.0.5), port 5432 failed: Connection refused',
    ],
    "Go": [
        "panic: dial tcp db.data:5432: connection refused",
        "goroutine 1 [running]:",
        *["main.run(0x1)", "\t/a/b.go:1 +0x1d"] * 40,
    ],
    "Pino": [json.dumps({"level": 60, "err": {"message": "connect ECONNREFUSED db.data:5432"}, "msg": "giving up"})],
}


@pytest.mark.parametrize("lines", AS_WRITTEN.values(), ids=AS_WRITTEN)
def test_the_cause_is_found_and_kept_however_the_log_is_written(lines):
    tail = tail_of("\n".join(lines).encode())

    crash = read_crash(tail)
    assert (crash.detail, crash.target) == ("dependency", "db.data:5432")
    assert sum(not line.startswith("… ") for line in tail.splitlines()) <= 20


def test_a_json_warning_is_no_cause_and_its_fields_are_masked():
    record = {"level": "warn", "msg": "connection refused", "stack": "Error: connection refused", "password": "a b c"}

    tail = tail_of(json.dumps(record).encode())

    assert read_crash(tail) is None
    assert "connection refused" in tail
    assert "b c" not in tail


HIDDEN = {
    "times before each line": "2030-01-01T11:59:30Z - name: DB_PASSWORD\n2030-01-01T11:59:30Z   value: hunter2",
    "JSON's escapes": r'{"level":"error","msg":"failed with password\u003dhunter2"}',
}


@pytest.mark.parametrize("text", HIDDEN.values(), ids=HIDDEN)
def test_a_secret_is_masked_once_it_is_unwrapped(text):
    assert "hunter2" not in tail_of(text.encode())
    assert "hunter2" not in failure_line(text)


def test_a_long_log_is_not_cut_between_a_secret_and_its_name():
    end = b"hunter2\n" + b"x" * (256 * 1024 - 8)

    assert b"hunter2" not in last_lines(b"password=" + end)


def test_a_log_of_deeply_indented_lines_is_read_quickly():
    began = time.process_time()

    tail_of((b" " * 1900 + b"!x\n") * 130)

    assert time.process_time() - began < 1


def test_a_termination_message_is_quoted_by_the_line_that_says_why():
    pod = crashing("cart", "w1", said="\n".join(["IllegalStateException: no licence", *frames(20)]))

    finding = findings_in(snapshot_of(*nodes(), pod))["container-failing", "cart-w1"]

    assert "It ended with the message: IllegalStateException: no licence" in finding.evidence
    of_workload = diagnosed(*app("shop/cart", merged(pod, {"spec": {"nodeName": "worker-1"}})))[
        "workload-unavailable", "cart"
    ]
    assert [line for line in of_workload.evidence if "ended with" in line] == [
        "Container app ended with the message: IllegalStateException: no licence"
    ]


@pytest.mark.parametrize("stamp", ["2030/01/31 03:15:{:02}", "2030-01-31 03:15:07,{:03}", "E0131 03:15:07.{:06} 1"])
def test_lines_that_differ_only_in_their_time_are_read_once(stamp, monkeypatch):
    read = []
    monkeypatch.setattr(crash_texts, "addresses_in", lambda line: read.append(line) or addresses_in(line))
    lines = [f"{stamp.format(number)} dial tcp 10.0.0.12:5432: connection refused" for number in range(20)]
    assert [(crash.line, crash.target) for crash in map(read_crash, lines)] == [(it, "10.0.0.12:5432") for it in lines]
    assert len(read) == 1


def test_an_address_after_a_time_and_a_comma_is_not_taken_for_its_fraction():
    assert read_crash("12:30:45,10.96.0.5:5432 connection refused").target == "10.96.0.5:5432"
