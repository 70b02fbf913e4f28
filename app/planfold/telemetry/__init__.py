"""Logs, metrics and spans, drawn from stored events. They hold no goal, argument or output."""
