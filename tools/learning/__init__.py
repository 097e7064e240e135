"""Training and judging models: the loop, metrics, calibration, conformal sets and novelty."""
