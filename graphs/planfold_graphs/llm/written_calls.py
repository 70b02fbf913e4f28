"""Tool calls that a model wrote into its text, and its server did not pick out."""

import ast
import json
import re
from collections.abc import Collection
from typing import Any

from planfold_graphs.basics.fences import unfenced
from planfold_graphs.basics.values import to_json_value
from planfold_graphs.llm.model import ToolCall

# What the chat templates of Qwen, Granite, Mistral, Llama and Phi put around a call.
_MARK = re.compile(r"</?\|?(?:tool_?calls?|function_calls?|python_tag)\|?>|\[TOOL_CALLS\]", re.I)
_BETWEEN = re.compile(rf"(?:[\s,;]|{_MARK.pattern})*", re.I)
_NAME_KEYS, _ARGUMENT_KEYS = (
    ("name", "tool", "action"),
    ("arguments", "args", "parameters", "input"),
)
_decoder = json.JSONDecoder(strict=False)


def written_calls(text: str, tools: Collection[str]) -> list[ToolCall]:
    """The calls, if `text` is nothing else. Among other words, a call may only be quoted."""
    text = unfenced(text).strip()
    try:
        found = [_call(value) for value in _values(text)]
    except (ValueError, RecursionError):
        found = _python_calls(_MARK.sub("", text).strip())
    if not all(call and call[0] in tools for call in found):
        return []
    return [ToolCall(id="", name=call[0], args=to_json_value(call[1])) for call in found if call]


def holds_a_call(text: str, tools: Collection[str]) -> bool:
    """Whether a call of one of `tools` stands in `text`, in any spelling that models use."""
    name = f"(?:{'|'.join(map(re.escape, tools))})"
    if not tools or not re.search(name, text):
        return False
    keys = f"""["'](?:{"|".join(_ARGUMENT_KEYS)}|action_input)["']\\s*:"""
    in_json = rf"""["'](?:{"|".join(_NAME_KEYS)})["']\s*:\s*["']{name}["']"""
    tagged = rf"""<(?:function|invoke)(?:=| name=)["']?{name}\b|^Action:\s*{name}\b"""
    # A call that ends the reply, on a line of its own.
    last = rf"^[`\[]*{name}\(.*\)[`\]\s]*\Z"
    is_in_json = re.search(in_json, text) and re.search(keys, text)
    return bool(is_in_json or _MARK.search(text) or re.search(f"{tagged}|{last}", text, re.M))


def _values(text: str) -> list[Any]:
    values, position = [], 0
    while (gap := _BETWEEN.match(text, position)) and gap.end() < len(text):
        value, position = _decoder.raw_decode(text, gap.end())
        if isinstance(value, dict) and list(value) == ["tool_calls"]:
            value = value["tool_calls"]
        values += value if isinstance(value, list) else [value]
    return values


def _call(value: Any) -> tuple[str, dict[str, Any]] | None:
    if isinstance(value, dict) and isinstance(value.get("function"), dict):
        value = value["function"]
    fields = value if isinstance(value, dict) else {}
    name = next((fields[key] for key in _NAME_KEYS if key in fields), None)
    args = next((fields[key] for key in _ARGUMENT_KEYS if key in fields), None)
    args = json.loads(args) if isinstance(args, str) else args
    is_nothing_else = len(fields.keys() - {"id", "type"}) == 2
    return (name, args) if is_nothing_else and type(name) is str and type(args) is dict else None


def _python_calls(text: str) -> list[tuple[str, dict[str, Any]] | None]:
    """Such as `[get_order(order_id="7")]`."""
    try:
        body = ast.parse(text, mode="eval").body
        return [
            (ast.unparse(c.func), {str(k.arg): ast.literal_eval(k.value) for k in c.keywords})
            if isinstance(c, ast.Call) and not c.args and all(k.arg for k in c.keywords)
            else None
            for c in (body.elts if isinstance(body, ast.List) else [body])
        ]
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return []
