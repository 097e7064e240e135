"""The local viewer: runs on their slides, traces, reviews, and their export as training data."""
