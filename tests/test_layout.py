import ast
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGES = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["root_packages"]
MODULES = [path.relative_to(ROOT) for package in PACKAGES for path in (ROOT / package).rglob("*.py")]


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def test_no_module_has_a_private_name():
    assert [path for path in MODULES if any(map(is_private, path.with_suffix("").parts))] == []


def test_no_module_imports_a_private_name():
    """Ruff's PLC2701 allows it within one top package."""
    imported = [
        f"{path}: {alias.name}"
        for path in MODULES
        for node in ast.walk(ast.parse((ROOT / path).read_text()))
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if is_private(alias.name)
    ]

    assert imported == []
