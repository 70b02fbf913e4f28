"""LangChain's messages as a request, and a run as the message that replies."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from planfold_graphs.basics.values import to_text
from planfold_graphs.contract.run import Run
from planfold_graphs.errors import RequestError

_ROLES = {"human": "user", "ai": "assistant"}
_REPORTED = {"thread_id", "status", "stop_reason", "error", "citations", "writes"}


def request_from(
    messages: Sequence[BaseMessage], given: Mapping[str, Any], thread_runs: Collection[str]
) -> dict[str, Any]:
    """The fields `given`, with what the messages say that the thread's own runs do not."""
    goal = _last_from_user(messages)
    replies = [message for message in messages if message.id in thread_runs]
    seen = {goal.id, *thread_runs, *(reply.response_metadata.get("reply_to") for reply in replies)}
    rules = [given.get("instructions")]
    earlier: list[dict[str, str]] = []
    latest: list[dict[str, str]] = []
    for message in messages:
        if isinstance(message, SystemMessage):
            rules.append(message.text)
        elif message.id in thread_runs:
            earlier += latest
            latest = []
        elif message.id not in seen and (text := said_in(message)):
            latest.append({"role": _ROLES.get(message.type, message.type), "content": text})
    fields = {**given, "goal": said_in(goal), "instructions": "\n\n".join(filter(None, rules))}
    if earlier or latest:
        parts = {"facts": given.get("context"), "older messages": earlier, "last messages": latest}
        fields["context"] = {name: part for name, part in parts.items() if part}
    return fields


def reply_from(run: Run, messages: Sequence[BaseMessage]) -> AIMessage:
    """Its id is the run's, by which a later turn knows that the thread has it."""
    no_answer = run.error.message if run.error else f"The run ended as {run.status}."
    known = {"run_id": run.id, "reply_to": _last_from_user(messages).id}
    taken, given = run.usage.input_tokens, run.usage.output_tokens
    return AIMessage(
        no_answer if run.answer is None else to_text(run.answer),
        id=run.id,
        response_metadata=known | run.model_dump(mode="json", include=_REPORTED),
        usage_metadata={
            "input_tokens": taken,
            "output_tokens": given,
            "total_tokens": taken + given,
        },
    )


def said_in(message: BaseMessage) -> str:
    """A model must not answer as if it had seen a picture or a file."""
    kinds = [block["type"] for block in message.content_blocks]
    unseen = [kind for kind in kinds if kind in ("image", "audio", "video", "file", "text-plain")]
    notes = [f"[An attachment that you cannot open: {kind}]" for kind in unseen]
    return "\n".join(filter(None, [message.text, *notes]))


def _last_from_user(messages: Sequence[BaseMessage]) -> BaseMessage:
    for message in reversed(messages):
        if isinstance(message, HumanMessage):
            return message
    raise RequestError("`messages` has none from the user, so there is no goal.")
