"""Django's mail settings, from the environment."""

from pathlib import Path


def mail_settings(data_folder: Path) -> dict[str, object]:
    return {}
