"""Steers a run by a question, and answers it from cited views."""
