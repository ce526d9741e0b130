"""Support bundles, as folders and as archives."""

import bz2
import gzip
import io
import json
import lzma
import os
import subprocess
import sys
import tarfile
import zipfile

import pytest
import yaml

from health.dumps import archives
from tests.support.builders import ago, condition, manifest, node, pod
from tests.support.command_line import kubectl_json, kubevitals

DEAD = node(status={"conditions": [condition("Ready", "Unknown", 600, lastHeartbeatTime=ago(660))]})
NODES, PODS = kubectl_json(DEAD, node("worker-2")), kubectl_json(pod())
FILES = {
    "bundle/z/pods.yaml": yaml.dump(json.loads(PODS)).encode(),
    "bundle/z/logs.txt": kubectl_json(pod("only-in-a-log")).encode(),
    "bundle/z/broken.json": b'{"disk": ',
    "bundle/nodes.json.gz": gzip.compress(NODES.encode()),
    "bundle/a/broken.json": b'{"load": ',
    "bundle/a/core": b"\x7fELF\0\0" * 1000,
    "bundle/a/dump": json.dumps({"kind": "NodeList", "items": [node("worker-3")]}).encode(),
    "bundle/.git/pods.json": PODS[:300].encode(),
    "__MACOSX/bundle/._nodes.json": b"{",
}


def tar_of(files, prefix="", **options):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", **options) as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(prefix + name)
            if isinstance(content, tuple):
                entry.type, entry.linkname = content
                tar.addfile(entry)
            else:
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def zip_of(files, separator="/", method=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name.replace("/", separator), content)
    return packed.getvalue()


def header_of(name, size):
    entry = tarfile.TarInfo(name)
    entry.size = size
    return entry.tobuf(tarfile.GNU_FORMAT)


def with_bit_flipped(data, position):
    changed = bytearray(data)
    changed[position] ^= 1
    return bytes(changed)


def unpack(files, folder):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def report_on(path, piped=b""):
    run = kubevitals("check", path, "-o", "json", piped=piped)
    assert run.errors == ""
    return json.loads(run.output.replace(f"{'standard input' if piped else path}/", ""))


ARCHIVES = {
    "tar": lambda: tar_of(FILES),
    "tar.gz": lambda: gzip.compress(tar_of(FILES, "./", format=tarfile.GNU_FORMAT)),
    "tar.xz": lambda: lzma.compress(tar_of(FILES)),
    "tar.bz2": lambda: bz2.compress(tar_of(FILES)),
    "absolute.tar": lambda: tar_of(FILES, "/"),
    "climbing.tar": lambda: tar_of(FILES, "../../"),
    "zip": lambda: zip_of(FILES),
    "windows.zip": lambda: zip_of(FILES, "\\"),
    "zip.gz": lambda: gzip.compress(zip_of(FILES)),
}


@pytest.mark.parametrize("form", ARCHIVES)
def test_an_archive_gives_the_result_of_its_folder(form, tmp_path):
    expected = report_on(unpack(FILES, tmp_path / "folder"))
    (path := tmp_path / f"bundle.{form}").write_bytes(ARCHIVES[form]())

    assert [each["name"] for each in expected["nodes"]] == ["worker-1", "worker-2", "worker-3"]
    assert "node-down" in [each["rule"] for each in expected["findings"]]
    assert report_on(path) == expected
    assert report_on("-", piped=path.read_bytes()) == expected


@pytest.mark.slow
@pytest.mark.parametrize("form", ["tar.xz", "zip"])
def test_an_archive_in_a_real_pipe_is_read_with_no_right_to_write_a_byte(form):
    command = ["sh", "-c", 'ulimit -f 0; exec "$0" -B -m kubevitals check - -o json', sys.executable]

    done = subprocess.run(command, input=ARCHIVES[form](), capture_output=True, env=os.environ)

    assert (done.returncode, done.stderr, len(json.loads(done.stdout)["nodes"])) == (1, b"", 3)


def test_links_are_followed_inside_the_archive_only(tmp_path):
    (outside := tmp_path / "outside.json").write_text(kubectl_json(node("outside")))
    files = {
        "nodes.json": NODES.encode(),
        "worker-1/configz.json": b'{"kubeletconfig": {}}',
        "hard/configz.json": (tarfile.LNKTYPE, "worker-1/configz.json"),
        "soft/configz.json": (tarfile.SYMTYPE, "../worker-1/configz.json"),
        "outside.json": (tarfile.SYMTYPE, str(outside)),
        "pipe.json": (tarfile.FIFOTYPE, ""),
    }

    report = report_on("-", piped=tar_of(files))

    assert [each["name"] for each in report["nodes"]] == ["worker-1", "worker-2"]
    assert [note[:4] for note in report["not_checked"] if "configz.json was left out" in note] == ["hard", "soft"]


TWO = {"nodes.json": NODES.encode().ljust(4096), "pods.json": PODS.encode()}
SECOND_HEADER = 512 + 4096
PADDING = b" " * 2**25
BAD_ARCHIVES = {
    "cut-in-a-file": (lambda: tar_of(TWO)[:2000], "archive is cut short"),
    "cut-between-files": (lambda: tar_of(TWO)[:SECOND_HEADER], "archive is cut short"),
    "damaged-header": (lambda: with_bit_flipped(tar_of(TWO), SECOND_HEADER), "archive is cut short or damaged"),
    "cut-xz": (lambda: lzma.compress(tar_of(TWO))[:-9], "xz data is cut short"),
    "wrong-checksum": (lambda: with_bit_flipped(gzip.compress(tar_of(TWO) + bytes(2**21)), -8), "CRC check failed"),
    "cut-zip": (lambda: zip_of(TWO)[:-30], "archive is cut short"),
    "damaged-zip": (lambda: with_bit_flipped(zip_of(TWO), 60), "archive is cut short or damaged"),
    "zip-with-password": (lambda: with_bit_flipped(z := zip_of(TWO), z.index(b"PK\1\2") + 8), "by a password"),
    "zip-with-bzip2": (lambda: zip_of(TWO, method=zipfile.ZIP_BZIP2), "unpack it first"),
    "cut-file-inside": (lambda: zip_of({"a/pods.json": PODS[:300]}), "standard input/a/pods.json, line"),
    "nothing-of-ours": (lambda: zip_of({"notes.md": "hello"}), "no JSON or YAML file in this archive"),
    "empty": (lambda: zip_of({}), "no JSON or YAML file in this archive"),
    "huge-file": (lambda: header_of("pods.json", 4 * 2**30 + 1), "larger than the limit of 4GiB"),
    "huge-log": (lambda: header_of("app.log", 64 * 2**30 + 1), "larger than the limit of 64GiB"),
    "padded-log": (lambda: bz2.compress(tar_of({"app.log": PADDING})), "over 500 times its size"),
    "padded-zip": (lambda: zip_of({"pods.json": PADDING * 2}), "over 500 times its size"),
    "padding-packed-twice": (
        lambda: zip_of(dict.fromkeys(("a.json.gz", "b.json.gz", "c.json.gz"), gzip.compress(PADDING[: 2**23]))),
        "over 500 times its size",
    ),
}


@pytest.mark.parametrize("case", BAD_ARCHIVES)
def test_a_bad_archive_is_refused_in_one_line(case):
    make, expected = BAD_ARCHIVES[case]

    run = kubevitals("check", "-", piped=make())

    assert (run.code, run.output, len(run.errors.splitlines())) == (2, "", 1)
    assert expected in run.errors


@pytest.mark.parametrize("pack", [tar_of, zip_of])
@pytest.mark.parametrize(("limit", "code"), [(2, 1), (1, 2)])
def test_the_number_of_entries_is_limited(pack, limit, code, monkeypatch):
    monkeypatch.setattr(archives, "MOST_ARCHIVE_ENTRIES", limit)

    assert kubevitals("check", "-", piped=pack(TWO)).code == code


def custom(kind="Certificate", group="cert-manager.io/v1"):
    owner = {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}]}
    return manifest(kind, "web", apiVersion=group, metadata=owner, spec={"secret": "REDACT", "target": {"kind": "Pod"}})


def redacted(*documents):
    return yaml.dump_all(documents).replace("REDACT", "***HIDDEN***")


def as_list(*items):
    return json.loads(kubectl_json(*items))


OUR_POD = pod(apiVersion="v1", spec={"secret": "REDACT"})
UNRELATED = {
    "value.yaml": redacted(custom()),
    "key.yaml": redacted(custom() | {"status": {"REDACT": 1}}),
    "array.yaml": redacted([custom()]),
    "list.yaml": redacted(as_list(custom())),
    "namesake.yaml": redacted(as_list(custom("Node", "longhorn.io/v1beta2"))),
    "built-in.yaml": redacted(custom("ConfigMap", "v1")),
    "compact.json": json.dumps([custom()]).replace('"REDACT"', "***HIDDEN***"),
    "cut.json": kubectl_json(custom(), custom())[:-200],
}
NEEDED = {
    "pod.yaml": redacted(OUR_POD),
    "second-document.yaml": redacted(custom(), OUR_POD),
    "late-in-a-list.yaml": redacted(as_list(*(custom() for _ in range(300)), OUR_POD)),
    "mixed.json": kubectl_json(custom(), OUR_POD)[:-200],
    "typed-list.json": '{"kind": "PodList", "apiVersion": "v1", "items": [{',
    "no-kinds.json": json.dumps([{"metadata": {"resourceVersion": "1"}, "involvedObject": custom()}])[:-1],
    "refusal.json": json.dumps({"kind": "Status", "apiVersion": "v1", "message": "pods is forbidden"}),
}


@pytest.mark.parametrize("name", UNRELATED)
def test_a_broken_file_of_other_kinds_is_passed_over_and_reported(name, tmp_path):
    report = report_on(unpack({"nodes.json": NODES, name: UNRELATED[name]}, tmp_path))

    assert len(report["nodes"]) == 2
    assert report["not_checked"][-1].startswith(f"skipped {name}, line")


@pytest.mark.parametrize("name", NEEDED)
def test_a_broken_file_that_may_hold_our_kinds_is_an_error(name, tmp_path):
    run = kubevitals("check", unpack({"nodes.json": NODES, name: NEEDED[name]}, tmp_path))

    assert run.code == 2
    assert f"{name}, line" in run.errors


def test_an_array_of_strings_is_sound_but_not_ours(tmp_path):
    unpack({"nodes.json": NODES, "errors.json": json.dumps(["no apiVersion", "forbidden"], indent=2)}, tmp_path)

    assert "errors.json" not in str(report_on(tmp_path))
    assert "no Kubernetes objects here" in kubevitals("check", tmp_path / "errors.json").errors
