"""Cross-validation, baselines and benchmarks."""
