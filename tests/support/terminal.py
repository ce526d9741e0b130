"""Follow the commands of docs/deployment.md, against a release of the chart."""

import json
import os
import re
import socket
import subprocess
import sys
import threading
from pathlib import Path

from tests.support.processes import ROOT, program

MANUAL = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.DOTALL)
# Hands its arguments and standard streams to the test.
_ASK_THE_TEST = """
import json, os, socket, sys
with socket.socket(socket.AF_UNIX) as test:
    test.connect(os.environ["TEST_SOCKET"])
    socket.send_fds(test, [json.dumps(sys.argv[1:]).encode()], [0, 1])
    sys.exit(int(test.recv(8)))
"""
_KUBECTL = """
kubectl() {
  case "$3 $4" in
    exec*|logs*) "$PYTHON" -c "$ASK_THE_TEST" "${@:3}" ;;
    "wait job/"*) "$PYTHON" -c "$ASK_THE_TEST" "${@:3}" && command kubectl "$@" ;;
    *) command kubectl "$@" ;;
  esac
}
"""


class Terminal:
    """Runs the manual's commands with the real helm and kubectl. The test answers those that need a kubelet."""

    def __init__(self, release, folder):
        self.release, self.folder, self.containers, self.jobs = release, folder, {"postgresql": release.database}, {}
        (folder / "deploy").symlink_to(ROOT / "deploy")
        self.listener = socket.socket(socket.AF_UNIX)
        # pytest's own folders can have too long a path for a socket.
        self.listener.bind(str(release.machine.folder / "test"))
        self.listener.listen()
        threading.Thread(target=self._answer, daemon=True).start()

    def follow(self, words, lines=slice(None), **variables):
        """The block of commands that holds these words."""
        (block,) = (each for each in MANUAL if words in each)
        script = "\n".join(block.splitlines()[lines]).replace("-n kubevitals", f"-n {self.release.namespace}")
        environment = {
            "PATH": os.pathsep.join([str(Path(program("helm")).parent), os.environ["PATH"]]),
            "HOME": self.folder,
            "KUBECONFIG": self.release.api.kubeconfig,
            "PYTHON": sys.executable,
            "ASK_THE_TEST": _ASK_THE_TEST,
            "TEST_SOCKET": self.listener.getsockname(),
        }
        argv = ["bash", "-eo", "pipefail", "-c", _KUBECTL + script]
        return subprocess.run(
            argv, cwd=self.folder, env=environment | variables, input="", capture_output=True, text=True, timeout=180
        )

    def _answer(self):
        while True:
            with self.listener.accept()[0] as caller:
                arguments, (given, printed), *_ = socket.recv_fds(caller, 4096, 2)
                with os.fdopen(given, "rb") as stdin, os.fdopen(printed, "wb") as stdout:
                    code, output = self._do(json.loads(arguments), stdin)
                    stdout.write(output)
                caller.send(str(code).encode())

    def _do(self, arguments, stdin):
        name = next(each for each in arguments if "/" in each).partition("/")[2]
        if arguments[0] == "exec":
            container = self.containers[name.removeprefix("kubevitals-")]
            done = container.execute(*arguments[arguments.index("--") + 1 :], stdin=stdin)
            print(done.stderr.decode())
            return done.returncode, done.stdout
        if arguments[0] == "wait":
            self._run_job(name)
            return 0, b""
        # Even with --follow, `kubectl logs` does not wait for a container to start.
        return (0, self.jobs[name].process.output().encode()) if name in self.jobs else (1, b"")

    def _run_job(self, name):
        job = self.jobs[name] = self.release.machine.pod("jobs", name).main.start()
        ending = {"type": "FailureTarget" if job.wait() else "SuccessCriteriaMet", "status": "True"}
        path = f"/apis/batch/v1/namespaces/{self.release.namespace}/jobs/{name}/status"
        self.release.api.patch(path, {"status": {"conditions": [ending]}})
