"""A planfold service from Python. Importing this does not load LangGraph."""

from planfold.client.asynchronous import AsyncClient
from planfold.client.synchronous import Client

__all__ = ["AsyncClient", "Client"]
