"""The GMAT classifier: zero-shot from descriptions, or trained on slide labels."""
