import re
import site
import subprocess
import sys
import venv

import requests

from tests.support.processes import ROOT


def test_the_wheel_runs_the_demo_from_any_folder(install, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT], check=True, capture_output=True
    )
    venv.create(folder / "venv")
    python = folder / "venv/bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index"]
    subprocess.run([*pip, *folder.glob("*.whl")], check=True, capture_output=True)
    # Borrows the dependencies. A plain path doesn't read the .pth file that leads to this checkout.
    (next(folder.glob("venv/lib/*/site-packages")) / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    instance = install(command=[folder / "venv/bin/kubevitals"])

    instance.run("--demo")

    page = requests.get(instance.sign_in_link, timeout=60)
    assets = re.findall(r'(?:href|src)="(/static/[^"]+)"', page.text)
    assert "node-loss" in page.text
    assert {requests.get(instance.url + asset, timeout=60).status_code for asset in assets} == {200}
    where = subprocess.run(
        [python, "-c", "import store; print(store.__file__)"], cwd=folder, capture_output=True, text=True
    )
    assert where.stdout.startswith(str(folder))
