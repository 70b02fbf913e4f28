"""OpenAI's Responses API, through langchain-openai's own calls."""

from typing import Any

import openai
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_openai.chat_models.base import BaseChatOpenAI

from planfold.models.chat_completions import ChatCompletions, client_of, failure_of, format_of
from planfold.models.failures import ModelHost, NotServed, OtherApi
from planfold.models.langchain_chat import LangChainChat
from planfold.models.transport import Transport, WireReply, WireRequest
from planfold_graphs.errors import ModelError
from planfold_graphs.llm.model import OnText


def prefers_responses(chat: BaseChatOpenAI) -> bool:
    # langchain-openai fills in this field, except for GPT-6, which needs that API for tools alone.
    if chat.use_responses_api is None:
        return (chat.model_name or "").lower().startswith("gpt-6")
    return chat.use_responses_api


class Responses(LangChainChat):
    def __init__(self, chat: BaseChatOpenAI, server: ModelHost) -> None:
        super().__init__(chat, server)
        self._openai = chat

    async def _ready(self) -> BaseChatModel:
        client = (await client_of(self._openai)).with_options(max_retries=0)
        changes = {"root_async_client": client, "use_responses_api": True, "temperature": None}
        # The temperature and the cap are each call's own.
        return self._openai.model_copy(update=changes | {"max_tokens": None})

    def _arguments(self, call: WireRequest) -> dict[str, Any]:
        return format_of(call)

    def _ending(self, whole: AIMessage) -> str | None:
        said = whole.response_metadata
        # Only a stream's last event has the status.
        cause = (said.get("incomplete_details") or {}).get("reason")
        return str(cause or said.get("status"))

    def _failure(self, error: Exception) -> ModelError:
        if isinstance(error, openai.APIStatusError | openai.APIConnectionError):
            return failure_of(error, self._server)
        return super()._failure(error)


class EitherApi:
    """Begins with the API that langchain-openai would choose, and changes if the server objects.

    A deployment's name says nothing of its model, and a server of one's own may lack either API.
    """

    def __init__(
        self, chat: BaseChatOpenAI, for_responses: BaseChatOpenAI, server: ModelHost
    ) -> None:
        self._completions: Transport = ChatCompletions(chat, server)
        self._responses: Transport = Responses(for_responses, server)
        self._current: Transport = self._responses if prefers_responses(chat) else self._completions
        self._needs_responses = False

    async def send(self, call: WireRequest, on_text: OnText) -> WireReply:
        used = self._current
        try:
            reply = await used.send(call, on_text)
        except OtherApi as error:
            if used is self._responses:
                raise
            self._current, self._needs_responses = self._responses, True
            raise ModelError(str(error), adapted=True) from None
        except NotServed as error:
            if used is self._completions or self._needs_responses:
                raise
            self._current = self._completions
            raise ModelError(str(error), adapted=True) from None
        self._needs_responses |= used is self._responses
        return reply
