"""PathFinder: agents read a slide as a pathologist does, and leave a report to check."""

from agents.settings import Settings
from graphs.pathfinder.cohort import diagnose, diagnose_each
from graphs.result import Result, load_result
from tools.cohorts.runner import Running

__all__ = ["Result", "Running", "Settings", "diagnose", "diagnose_each", "load_result"]
