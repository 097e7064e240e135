"""What agents call, a subpackage per subject."""
