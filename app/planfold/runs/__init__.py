"""The life of a run: submitting, working, following, resuming and cancelling."""
