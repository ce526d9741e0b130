"""Labels are stored as `,key=value,key=value,`, which SQLite and PostgreSQL search alike. None can hold a comma."""

from collections.abc import Mapping


def labels_as_text(labels: Mapping[str, str]) -> str:
    return "," + "".join([f"{key}={value}," for key, value in labels.items()])


def labels_from_text(text: str) -> dict[str, str]:
    pairs = (pair.partition("=") for pair in text.split(",") if pair)
    return {key: value for key, _, value in pairs}
