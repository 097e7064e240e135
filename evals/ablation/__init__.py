"""The PathFinder paper's table of variants, on any cohort."""
