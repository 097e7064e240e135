"""Pages and overlays for people."""
