"""Language models: a named one on a server, a LangChain chat model, or the embedded one."""

from typing import TYPE_CHECKING

from planfold.models.options import ModelOptions
from planfold_graphs.errors import ConfigError

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

    from planfold_graphs.llm.model import Model

__all__ = ["ModelOptions", "is_local", "open_model"]


def is_local(name: str) -> bool:
    return name == "local" or name.startswith("local:")


def open_model(model: "str | BaseChatModel", options: ModelOptions) -> "Model":
    """Check the configuration and prepare a model, without a request or any weights."""
    # Each kind needs libraries that are slow to import.
    if isinstance(model, str):
        if not (name := model.strip()):
            raise ConfigError("The model's name is empty. Name one with --model.")
        if is_local(name):
            from planfold.models.local import LocalModel

            return LocalModel(name, options)
        from planfold.models.endpoint import open_named

        return open_named(name, options)
    from langchain_core.language_models import BaseChatModel

    from planfold.models.langchain_chat import open_chat

    if not isinstance(model, BaseChatModel):
        kind = type(model).__name__
        raise ConfigError(f"The model must be a name or a LangChain chat model, not {kind}.")
    if type(model).__module__.startswith("langchain_openai"):
        from planfold.models.endpoint import open_configured

        return open_configured(model, options) or open_chat(model, options)
    return open_chat(model, options)
