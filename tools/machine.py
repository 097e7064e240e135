"""What this machine lets a job use."""

import os


def usable_cpus() -> int:
    """The job's share of the cores, where the system says; a cluster node has many more."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
