"""Why a reply ended. It is whole only for a reason that is known to mean so."""

from typing import Literal

from planfold.models.transport import WireReply
from planfold_graphs.llm.model import BrokenReply

Finish = Literal["stop", "length", "refusal"]

# In the words of OpenAI, Anthropic, Gemini, Bedrock, Cohere, Mistral, Together and TGI.
_REASONS: dict[Finish, str] = {
    "stop": "stop completed complete end_turn stop_sequence eos eos_token "
    "tool_calls tool_call tool_use function_call",
    "length": "length max_tokens max_output_tokens model_length model_context_window_exceeded",
    "refusal": "refusal content_filter content_filtered guardrail_intervened safety recitation "
    "blocklist prohibited_content spii",
}
_FINISHES = {word: finish for finish, words in _REASONS.items() for word in words.split()}
# The model's own doing, where any other unknown reason is put down to the server.
_BAD_SAMPLES = ("repetition", "malformed_function_call")


def settle(reply: WireReply, model: str) -> None:
    """Set the reply's `finish` by its `ending`. Raises `BrokenReply` if it broke off."""
    if reply.ending is None or reply.finish == "refusal":
        return
    # Some clients give the name of an enum's member.
    word = reply.ending.lower().rpartition(".")[2]
    if word not in _FINISHES:
        raise BrokenReply(
            f"The model {model} broke off before the end of its reply (reason: {word[:40]}).",
            code="unusable_reply" if word in _BAD_SAMPLES else None,
            transient=True,
        ).of(reply)
    reply.finish = _FINISHES[word]
    if reply.finish == "refusal":
        said = reply.message.content if word == "refusal" else ""
        reply.message.content = said or "The server's content filter stopped the reply."
