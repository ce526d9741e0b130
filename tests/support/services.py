"""PagerDuty, Slack, an SMS gateway and a plain endpoint on loopback. Each enforces what its vendor documents."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from tests.support.builders import condition, node

KEY = "0123456789abcdef0123456789abcdef"


class Services:
    """`taken` has the bodies that were accepted. Each of `refusals` is the status of one answer."""

    def __init__(self, world):
        self.taken, self.answers, self.refusals = [], [], []
        # PagerDuty's alerts by dedup key, and the severity of each one that has woken somebody.
        self.alerts, self.pages = {}, []
        # While it is not set, a message is taken and not answered.
        self.may_answer = threading.Event()
        self.may_answer.set()
        # If it is set, a message is taken, and after that many seconds of the world's the connection is closed.
        self.hangs_up_after = None
        self.world = world
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.services = self
        threading.Thread(target=self._server.serve_forever, args=[0.02]).start()
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.channels = {
            "pagerduty": {"routing_key": "${TEST_KEY}", "url": f"{self.url}/pagerduty"},
            "slack": {"token": "${TEST_KEY}", "channel": "#shop", "url": f"{self.url}/slack"},
            "apprise": [self.url.replace("http", "json") + "/${TEST_KEY}"],
            "webhook": self.url + "/${TEST_KEY}",
            "alertmanager": self.url + "/${TEST_KEY}",
        }

    def use(self, channel, **more):
        self.world.configure(routes=[{"name": "team", channel: self.channels[channel], **more}])

    def stop(self):
        self.may_answer.set()
        self._server.shutdown()
        self._server.server_close()

    def paged(self, team):
        """What that team's PagerDuty service was sent, less the spare keys that are resolved after a gap in polls."""
        events = [event for event in self.taken if event.get("routing_key") == KEY + team]
        triggered = {event["dedup_key"] for event in events if event["event_action"] == "trigger"}
        return [event["event_action"] for event in events if event["dedup_key"] in triggered]

    def posts_in(self, channel):
        return [post["text"] for post in self.taken if post.get("channel") == channel]

    @property
    def actions(self):
        return [event["event_action"] for event in self.taken]

    def answer(self, path, raw, headers):
        body = dict(parse_qsl(raw.decode())) if path == "/sms" else json.loads(raw)
        if self.refusals:
            return self.refusals.pop(0), {}
        check = {"/pagerduty": self._pagerduty, "/slack": _slack, "/sms": _sms}.get(path)
        status, answer = check(body, len(raw), headers) if check else _endpoint(path)
        if status < 300 and answer.get("ok", True):
            self.taken.append(body)
            self.answers.append(answer)
        return status, answer

    def _pagerduty(self, body, size, headers):
        payload, key, action = body.get("payload", {}), body["dedup_key"], body["event_action"]
        # Each team's service has a key of its own, which ends in its name.
        key = body["routing_key"].removeprefix(KEY) + key
        if not body["routing_key"].startswith(KEY):
            return 400, {"status": "invalid event", "errors": [f"Invalid routing key {body['routing_key']}"]}
        is_whole = action != "trigger" or (
            0 < len(payload["summary"]) <= 1024
            and payload["source"]
            and payload["severity"] in ("critical", "error", "warning", "info")
        )
        if not (len(key) <= 255 and size <= 512_000 and is_whole):
            return 400, {"status": "invalid event"}
        if action == "trigger" and key not in self.alerts:
            self.alerts[key] = "triggered"
            self.pages.append(payload["severity"])
        elif action == "acknowledge" and key in self.alerts:
            self.alerts[key] = "acknowledged"
        elif action == "resolve":
            self.alerts.pop(key, None)
        return 202, {"status": "success"}


def _slack(body, size, headers):
    if headers.get("Authorization", f"Bearer {KEY}") != f"Bearer {KEY}":
        return 200, {"ok": False, "error": "invalid_auth"}
    if "ghost" in body.get("channel", ""):
        return 200, {"ok": False, "error": "channel_not_found"}
    if len(body["blocks"]) > 50 or any(not 0 < len(text) <= 3000 for text in values_of("text", body["blocks"])):
        return 200, {"ok": False, "error": "invalid_blocks"}
    return 200, {"ok": True, "ts": f"1700000000.{size}"}


def _sms(body, size, headers):
    return (201, {}) if len(body["Body"]) <= 1600 else (400, {"code": 21617, "message": "The body is too long"})


def _endpoint(path):
    return (200, {}) if path.startswith(f"/{KEY}") else (400, {"error": f"Unknown token in {path}"})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        services, raw = self.server.services, self.rfile.read(int(self.headers["Content-Length"]))
        status, answer = services.answer(self.path, raw, self.headers)
        if services.hangs_up_after is not None:
            services.world.seconds += services.hangs_up_after
        elif services.may_answer.is_set():
            self.send_response(status)
            self.send_header("Retry-After", "60")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())
        services.may_answer.wait()

    def log_message(self, *arguments):
        pass


def values_of(key, data):
    children = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    own = [data[key]] if isinstance(data, dict) and isinstance(data.get(key), str) else []
    return own + [value for child in children for value in values_of(key, child)]


def break_node(world, message="stopped"):
    # Long enough ago not to be a kubelet that is starting.
    ready = condition("Ready", "False", since=600 - world.seconds, message=message)
    world.put(node("worker-1", status={"conditions": [ready]}))
    world.run(40)


def mend_node(world):
    world.put(node("worker-1"))
    world.run(80)
