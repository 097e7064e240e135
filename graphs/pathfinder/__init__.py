"""PathFinder: agents read a slide as a pathologist does, and leave a report to check."""

from agents.settings import Settings
from graphs.pathfinder.cohort import diagnose
from graphs.pathfinder.result import Result, load_result

__all__ = ["Result", "Settings", "diagnose", "load_result"]
