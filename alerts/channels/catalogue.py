"""Every channel, by name. The fields of a `Route` say which there are; each has its file in this folder."""

from importlib import import_module

from alerts.channels.channel import Channel
from store.config.routes import CHANNEL_NAMES

CHANNELS: dict[str, Channel] = {name: import_module(f"alerts.channels.{name}").CHANNEL for name in CHANNEL_NAMES}
