"""A chat model that counts against a run's caps."""

import ipaddress
from typing import Any
from urllib.parse import urlsplit

from langchain_core.outputs import ChatResult
from pydantic import PrivateAttr

from tools.chat.endpoints import Endpoint, find_endpoint
from tools.chat.model import ChatModel
from tools.chat.usage import Meter
from tools.command import stderr

MAX_CONCURRENT_CALLS = 8


class MeteredChat(ChatModel):
    _meter: Meter = PrivateAttr()

    def __init__(self, endpoint: Endpoint, meter: Meter) -> None:
        super().__init__(endpoint)
        self._meter = meter

    def _generate(self, *arguments: Any, **options: Any) -> ChatResult:
        self._meter.start_call()
        result = super()._generate(*arguments, **options)
        usage = getattr(result.generations[0].message, "usage_metadata", None)
        self._meter.add_tokens(usage["total_tokens"] if usage else 0)
        return result


def open_metered(spec: str, meter: Meter, *, sees_images: bool) -> MeteredChat:
    """Says so, once and before any is sent, if images are going to leave this machine."""
    endpoint = find_endpoint(spec)
    if sees_images and not is_on_this_machine(endpoint.url):
        stderr.print(f"Images of the slides will be sent to {endpoint.host}.")
    return MeteredChat(endpoint, meter)


def is_on_this_machine(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
