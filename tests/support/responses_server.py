"""A scripted server whose models only the Responses API serves."""

import json

from tests.support.model_server import Call, HttpError, ModelServer, Raw, Reply

_WRONG_API = "This model is only supported in v1/responses and not in v1/chat/completions."


class ResponsesServer(ModelServer):
    """Takes `replies` in turn. A `finish` is why a response is incomplete."""

    def __init__(self, *replies):
        super().__init__()
        self._replies = list(replies)

    def reply_to(self, path, headers, body):
        self.note(path, headers, body)
        if not path.split("?")[0].endswith("/responses"):
            return HttpError(404, _WRONG_API)
        if isinstance(reply := self._replies.pop(0), HttpError):
            return reply
        if not isinstance(reply, Reply):
            reply = Reply(calls=[reply]) if isinstance(reply, Call) else Reply(reply)
        response = _response(body, reply)
        if not body.get("stream"):
            return Raw(json.dumps(response))
        events = list(_events(response))[: -1 if reply.cut else None]
        lines = (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return Raw("".join(lines), "text/event-stream")


def _response(body, reply):
    output = [
        {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": call.name}
        | {"arguments": json.dumps(call.args)}
        for call in reply.calls
    ]
    if reply.content:
        text = reply.content if isinstance(reply.content, str) else json.dumps(reply.content)
        content = [{"type": "output_text", "text": text, "annotations": []}]
        output.append({"type": "message", "id": "msg_1", "role": "assistant", "content": content})
    usage = {"input_tokens": 900, "output_tokens": 9, "total_tokens": 909}
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": body["model"],
        "status": "incomplete" if reply.finish else "completed",
        "incomplete_details": reply.finish and {"reason": reply.finish},
        "output": output,
        "text": body.get("text"),
        "usage": usage,
    }


def _events(response):
    yield {"type": "response.created", "response": response | {"status": "in_progress"}}
    for index, item in enumerate(response["output"]):
        place = {"output_index": index, "item_id": item["id"], "content_index": 0}
        yield {"type": "response.output_item.added", **place, "item": item | {"content": []}}
        yield {"type": "response.output_text.delta", **place, "delta": item["content"][0]["text"]}
    yield {"type": f"response.{response['status']}", "response": response}
