"""GMATG's verify agent."""
