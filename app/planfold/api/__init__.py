"""The HTTP service. It only presents runs."""
