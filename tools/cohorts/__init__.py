"""Many slides at once: finding them, running them and tabulating the results."""
