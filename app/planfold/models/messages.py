"""Messages, to LangChain's form and back."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from planfold.models.transport import read_call
from planfold_graphs.basics.values import to_json_value
from planfold_graphs.llm.model import Message

# Under this opaque key a message keeps the fields in which LangChain models put their signatures.
NATIVE = "langchain"


def to_langchain(message: Message, *, native: bool = False) -> BaseMessage:
    if message.role == "system":
        return SystemMessage(message.content)
    if message.role == "user":
        return HumanMessage(message.content)
    if message.role == "tool":
        return ToolMessage(message.content, tool_call_id=message.tool_call_id or "")
    calls = [{"id": call.id, "name": call.name, "args": call.args} for call in message.tool_calls]
    fields: dict[str, Any] = {"content": message.content, "tool_calls": calls}
    return AIMessage(**{**fields, **(message.opaque.get(NATIVE, {}) if native else {})})


def from_langchain(message: AIMessage) -> Message:
    calls = [read_call(call["id"], call["name"], call["args"]) for call in message.tool_calls]
    calls += [
        read_call(call.get("id"), call.get("name") or "", call.get("args"))
        for call in message.invalid_tool_calls
    ]
    native = {
        "content": message.content,
        "additional_kwargs": message.additional_kwargs,
        "response_metadata": message.response_metadata,
    }
    opaque = {NATIVE: to_json_value(native)} if calls else {}
    return Message(role="assistant", content=str(message.text), tool_calls=calls, opaque=opaque)
