"""The versions that a result depends on."""

import platform
from functools import cache
from importlib.metadata import version

_PACKAGES = ("pathfinder-gmat", "torch", "transformers", "timm", "openslide-bin", "langgraph")


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}}
