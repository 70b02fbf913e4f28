"""The graph as LangGraph Studio runs it."""

from planfold.studio.visits import graph

__all__ = ["graph"]
