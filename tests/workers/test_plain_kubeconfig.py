"""The small reader that `check` uses gives what the `kubernetes` package gives, or stands back."""

import base64
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from kubernetes.config import kube_config

from store.config import Config
from tests.support.connecting import plugin, printing
from workers.client.access import load_access
from workers.client.credentials import obtain_credentials
from workers.client.plain_kubeconfig import plain_access, plain_target
from workers.targets import target_for

DATA = base64.b64encode(b"given as data").decode()
CLUSTERS = {
    "public": {},
    "file": {"certificate-authority": "ca.pem", "extensions": []},
    "data-wins": {"certificate-authority": "ca.pem", "certificate-authority-data": DATA},
    "empty-data": {"certificate-authority": "ca.pem", "certificate-authority-data": ""},
}
USERS = {
    "anonymous": {},
    "token": {"token": "secret\n"},
    "files": {"client-certificate": "me.pem", "client-key": "./key.pem"},
    "data-and-token": {"client-certificate-data": DATA, "client-key-data": DATA, "token": "secret"},
    "token-and-a-key-that-is-gone": {"token": "secret", "client-key": "gone.pem"},
    "plugin": {"exec": {"command": "./plugin.py"}},
}


def write(folder, cluster=(), user=()):
    for name in ("ca.pem", "me.pem", "key.pem"):
        (folder / name).write_text(f"from {name}")
    plugin(folder, printing({"token": "printed", "clientCertificateData": "mine", "clientKeyData": "key"}))
    document = {
        "current-context": "a",
        "contexts": [{"name": name, "context": {"cluster": name, "user": "me"}} for name in "ab"],
        "clusters": [{"name": n, "cluster": {"server": f"https://{n}.example/", **dict(cluster)}} for n in "ab"],
        "users": [{"name": "me", "user": dict(user)}],
    }
    (folder / "config").write_text(yaml.safe_dump(document))
    return str(folder / "config")


def outcome(target, load):
    access = load(target.endpoint(), obtain_credentials(target.endpoint()).user)
    return target.name, target.context, access, access.authorization()


@pytest.mark.parametrize("context", ["", "b"])
@pytest.mark.parametrize("user", USERS.values(), ids=USERS)
@pytest.mark.parametrize("cluster", CLUSTERS.values(), ids=CLUSTERS)
def test_both_readers_agree(tmp_path, cluster, user, context):
    path = write(tmp_path, cluster, user)

    assert outcome(plain_target(path, context), plain_access) == outcome(
        target_for(context, Config(), path), load_access
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("is_pipe", [False, True], ids=["file", "pipe"])
def test_both_readers_take_a_pipe_and_any_encoding_of_yaml(tmp_path, is_pipe, encoding):
    file = Path(write(tmp_path, user=USERS["token"]))
    expected, content = outcome(plain_target(str(file), ""), plain_access), file.read_text().encode(encoding)
    file.unlink()
    if is_pipe:
        reading, writing = os.pipe()
        os.write(writing, content)
        os.close(writing)
        file.symlink_to(f"/dev/fd/{reading}")
    else:
        file.write_bytes(content)

    assert outcome(plain_target(str(file), ""), plain_access) == expected
    assert outcome(target_for("", Config(), str(file)), load_access) == expected
    if is_pipe:
        os.close(reading)


def test_the_package_is_left_holding_no_private_key(tmp_path):
    outcome(target_for("", Config(), write(tmp_path, user=USERS["data-and-token"])), load_access)

    assert kube_config._temp_files == {}


@pytest.mark.parametrize(
    ("cluster", "user"),
    [
        ({"proxy-url": "http://proxy.example"}, {}),
        ({"insecure-skip-tls-verify": True}, {}),
        ({"server": "http://a.example"}, {}),
        ({}, {"tokenFile": "token"}),
        ({}, {"username": "me", "password": "secret"}),
    ],
)
def test_anything_else_is_left_to_the_package(tmp_path, cluster, user):
    assert plain_target(write(tmp_path, cluster, user), "") is None


def test_several_files_and_an_unknown_context_are_left_to_the_package(tmp_path):
    path = write(tmp_path)

    assert [plain_target(f"{path}:{path}", ""), plain_target(path, "absent")] == [None, None]


@pytest.mark.parametrize(("arguments", "is_imported"), [(["check"], False), (["doctor", "clusters"], True)])
def test_doctor_loads_the_package_and_a_plain_check_does_not(control_plane, monkeypatch, arguments, is_imported):
    monkeypatch.delenv("DJANGO_SETTINGS_MODULE")
    command = [sys.executable, "-X", "importtime", "-m", "kubevitals", *arguments, "--kubeconfig"]

    run = subprocess.run([*command, control_plane.kubeconfig], capture_output=True, text=True, timeout=120)

    assert (run.returncode, " kubernetes.config\n" in run.stderr) == (0, is_imported), run.stdout
    assert is_imported or " health.dumps" not in run.stderr
