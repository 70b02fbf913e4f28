"""Evaluation: cases with expected answers, run under several strategies and models."""
