"""GMATG's finalize agent."""
