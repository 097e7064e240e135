"""The library, task files and starter notes."""
