"""A loopback proxy in front of a real API server, for the faults that the server can't be made to produce."""

import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import urllib3

_serial = count(1)


class FaultyProxy:
    """`faults` holds (predicate of the request's path, fault, times). `requests` logs (method, path)."""

    def __init__(self, control_plane):
        self.control_plane = control_plane
        self.faults = []
        self.requests = []
        self.closing = threading.Event()
        self._lock = threading.Lock()
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server.request_queue_size = 64
        self.server.server_bind()
        self.server.server_activate()
        self.server.proxy = self
        self.server.handle_error = lambda *_: None
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        self.kubeconfig = control_plane.write_kubeconfig(f"proxy-{next(_serial)}.conf", server=self.url)

    def inject(self, fault, *path_parts, times=1_000_000):
        self.faults.append([path_parts, fault, times])

    def mend(self):
        self.faults.clear()

    def close(self):
        self.closing.set()
        self.server.shutdown()
        self.server.server_close()

    def fault_for(self, path):
        with self._lock:
            for entry in self.faults:
                if entry[2] > 0 and all(part in path for part in entry[0]):
                    entry[2] -= 1
                    return entry[1]
        return relay


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def parse_request(self):
        parsed = super().parse_request()
        if parsed:
            self.server.proxy.requests.append((self.command, self.path))
        return parsed

    def do_GET(self):
        with contextlib.suppress(OSError, urllib3.exceptions.HTTPError):
            self.server.proxy.fault_for(self.path)(self)
            return
        self.close_connection = True

    def upstream(self):
        plane = self.server.proxy.control_plane
        headers = {name: self.headers.get(name, "") for name in ("Authorization", "Accept")}
        return plane.http.request("GET", plane.url + self.path, headers=headers, preload_content=False)

    def begin(self, status, headers=()):
        self.send_response(status)
        for name, value in {"Transfer-Encoding": "chunked", **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()

    def send_chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *_):
        pass


def relay(handler):
    response = handler.upstream()
    handler.begin(response.status)
    for chunk in response.stream():
        handler.send_chunk(chunk)
    handler.send_chunk(b"")


def answer(status, body=None, **headers):
    def fault(handler):
        handler.begin(status, {name.replace("_", "-"): value for name, value in headers.items()})
        content = body if body is not None else {"kind": "Status", "code": status, "message": "injected"}
        handler.send_chunk(content if isinstance(content, bytes) else json.dumps(content).encode() + b"\n")
        handler.send_chunk(b"")

    return fault


watch_expired = answer(200, {"type": "ERROR", "object": {"code": 410, "message": "too old resource version"}})


def cut_short(handler):
    body = handler.upstream().read()
    handler.begin(200)
    handler.send_chunk(body[: len(body) * 2 // 3] or b"{")
    handler.close_connection = True


def hang(handler):
    handler.server.proxy.closing.wait(60)
    handler.close_connection = True


def trickle(handler):
    handler.begin(200)
    handler.wfile.write(b"fffff\r\n")
    for _ in range(600):
        handler.wfile.write(b" ")
        time.sleep(0.1)
