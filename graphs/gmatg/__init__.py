"""From textbooks to cited class descriptions."""

from agents.gmatg.settings import Settings
from graphs.gmatg.audit import audit
from graphs.gmatg.run import describe

__all__ = ["Settings", "audit", "describe"]
