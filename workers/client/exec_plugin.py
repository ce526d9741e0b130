"""Run a kubeconfig's credential plugin. The `kubernetes` package would, but with no timeout, and hiding its errors."""

import base64
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from health.text.words import one_line
from workers.client.errors import ClusterError
from workers.client.kubeconfig import Entry

# For a person at a terminal, who may have to sign in with a browser.
SIGN_IN_SECONDS = 300
_CLUSTER_FIELDS = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "certificate-authority-data",
    "proxy-url",
    "disable-compression",
)


def plugin_name(plugin: Entry) -> str:
    return f"The credential plugin {Path(str(plugin.get('command'))).name}"


def run_plugin(plugin: Entry, cluster: Entry, timeout: float, *, attended: bool) -> bytes:
    """What it prints. If `attended`, its prompts are shown, and it may use the terminal."""
    name, interactive = plugin_name(plugin), _is_interactive(plugin, attended)
    at_terminal = attended and (os.isatty(0) or os.isatty(2))
    timeout = SIGN_IN_SECONDS if at_terminal else timeout
    with _Messages(shown=attended) as messages:
        try:
            process = subprocess.Popen(
                [plugin["command"], *map(str, plugin.get("args") or ())],
                env=_environment(plugin, cluster, interactive),
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=None if interactive else messages.pipe,
                # A session of its own lets us end its children too, but has no terminal.
                start_new_session=not at_terminal,
            )
        except (OSError, KeyError, TypeError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else "its entry in the kubeconfig is incomplete"
            hint = plugin.get("installHint") or ""
            raise ClusterError("unauthorized", f"{name} can't be run: {reason}. {hint}".strip()) from error
        with process:
            try:
                output = process.communicate(timeout=timeout)[0]
                if not process.returncode:
                    return output
                problem = f"exited with {process.returncode}"
            except subprocess.TimeoutExpired:
                problem = f"gave no answer in {timeout:g} s"
            finally:
                if process.returncode is None:
                    with suppress(ProcessLookupError):
                        (os.kill if at_terminal else os.killpg)(process.pid, signal.SIGKILL)
    raise ClusterError("unauthorized", f"{name} {problem}" + (f": {said}" if (said := messages.last_line()) else "."))


def _is_interactive(plugin: Entry, attended: bool) -> bool:
    mode, has_terminal = plugin.get("interactiveMode"), attended and os.isatty(0)
    if mode == "Always" and not has_terminal:
        raise ClusterError(
            "unauthorized",
            f"{plugin_name(plugin)} has `interactiveMode: Always`, but has no terminal to ask on here. "
            "Set IfAvailable if it can do without one, or use credentials that need no prompt.",
        )
    return has_terminal and mode != "Never"


class _Messages:
    """A plugin's standard error. It is passed on as it comes, since a prompt is of no use afterwards."""

    def __init__(self, *, shown: bool) -> None:
        self._shown, self._tail = shown, ""
        self._source, self.pipe = os.pipe()
        self._reader = threading.Thread(target=self._read, daemon=True)

    def __enter__(self) -> "_Messages":
        self._reader.start()
        return self

    def __exit__(self, *error: object) -> None:
        os.close(self.pipe)
        # A browser that the plugin started can hold the pipe open.
        self._reader.join(1)

    def last_line(self) -> str:
        return one_line(self._tail.strip().rpartition("\n")[2], 200)

    def _read(self) -> None:
        with os.fdopen(self._source, "rb", buffering=0) as source:
            while text := source.read(65536).decode(errors="replace"):
                self._tail = (self._tail + text)[-4096:]
                if self._shown:
                    print(text, end="", file=sys.stderr, flush=True)


def _environment(plugin: Entry, cluster: Entry, interactive: bool) -> dict[str, str]:
    spec: Entry = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(cluster)
    request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    own = {variable["name"]: str(variable["value"]) for variable in plugin.get("env") or ()}
    return os.environ | own | {"KUBERNETES_EXEC_INFO": json.dumps(request, default=str)}


def _cluster_info(cluster: Entry) -> Entry:
    info = {key: cluster[key] for key in _CLUSTER_FIELDS if cluster.get(key)}
    if "certificate-authority-data" not in info and (path := cluster.get("certificate-authority")):
        try:
            info["certificate-authority-data"] = base64.b64encode(Path(path).read_bytes()).decode()
        except OSError as error:
            raise ClusterError("unauthorized", f"The certificate authority {path} can't be read.") from error
    extensions = {extension["name"]: extension["extension"] for extension in cluster.get("extensions", ())}
    return info | {"config": extensions.get("client.authentication.k8s.io/exec")}
