"""What request bodies have in common."""

from typing import Any

from rest_framework import serializers


class StrictBody(serializers.Serializer[Any]):
    """Refuses a field that it doesn't know: a mistyped matcher would make a silence wider than was meant."""

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        writable = [name for name, field in self.fields.items() if not field.read_only]
        for name in self.initial_data:
            if name not in writable:
                raise serializers.ValidationError({name: f"there is no such field; this takes {', '.join(writable)}"})
        return attrs
