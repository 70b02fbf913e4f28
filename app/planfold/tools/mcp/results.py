"""An MCP tool's schemas and results as plain JSON that a plan can refer to."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from mcp import types

from planfold_graphs.basics.schemas import Schema, schema_problem

# The field for what a result says beside its structured content.
_BESIDE = "_text"


def parameters(tool: types.Tool) -> Schema:
    """With a schema that is not valid, the names are kept and the server does the checking."""
    schema = tool.input_schema
    if schema_problem(schema) is None:
        return {"type": "object", "properties": {}, **schema}
    names = schema.get("properties")
    return {
        "type": "object",
        "properties": {name: {} for name in names} if isinstance(names, dict) else {},
    }


def returns(tool: types.Tool) -> Schema | None:
    schema = tool.output_schema
    if not schema or schema_problem(schema):
        return None
    if not _is_wrapped(schema):
        if schema.get("additionalProperties") is False:
            fields = {**schema.get("properties", {}), _BESIDE: {"x-unlisted": True}}
            return {**schema, "properties": fields}
        return schema
    inner = schema["properties"]["result"]
    definitions: Schema = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    return {**definitions, **inner} if isinstance(inner, dict) else None


def value(tool: types.Tool, result: types.CallToolResult) -> Any:
    if (structured := result.structured_content) is None:
        return _one_or_all([_part(block) for block in result.content])
    is_wrapped = _is_wrapped(tool.output_schema or {}) and isinstance(structured, dict)
    data = structured.get("result", structured) if is_wrapped else structured
    held = set(_facts(structured))
    if not (beside := [_part(block) for block in result.content if _adds_to(held, block)]):
        return data
    fields = data if isinstance(data, dict) and _BESIDE not in data else {"result": data}
    return {**fields, _BESIDE: _one_or_all(beside)}


def list_reader(tool: types.Tool) -> Callable[[Any], Any]:
    """How to read the tool's output where a plan takes it for a list."""

    def as_list(output: Any) -> Any:
        if isinstance(output, dict) and _BESIDE in output:
            return output["result"] if output.keys() == {"result", _BESIDE} else output
        if tool.output_schema or isinstance(output, list):
            return output
        # The Python SDK sends a block for each item, so a list of one looks like the item itself.
        return [] if output == "" else [output]

    return as_list


def error_text(result: types.CallToolResult) -> str:
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    if not texts and result.structured_content:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return "\n".join(texts) or "The tool failed and gave no reason."


def _is_wrapped(schema: Schema) -> bool:
    """Server SDKs put a value that is not an object under the single key `result`."""
    fields = schema.get("properties")
    return isinstance(fields, dict) and list(fields) == ["result"]


def _one_or_all(parts: list[Any]) -> Any:
    return parts[0] if len(parts) == 1 else parts


def _adds_to(held: set[Any], block: types.ContentBlock) -> bool:
    """Most servers send a copy of the structured content, or of a part of it, in some spelling."""
    if isinstance(block, types.ImageContent | types.AudioContent):
        return block.data not in held
    if not isinstance(block, types.TextContent):
        return True
    if block.text in held or not block.text.strip():
        return False
    try:
        return not held.issuperset(_facts(json.loads(block.text)))
    except (ValueError, RecursionError):
        return True


def _facts(data: Any, name: str | None = None) -> Iterator[Any]:
    """Each plain value in `data`, alone and with the name of its field."""
    if isinstance(data, dict):
        for key, item in data.items():
            yield from _facts(item, key)
    elif isinstance(data, list):
        for item in data:
            yield from _facts(item, name)
    else:
        yield from (data, (name, data)) if name else (data,)


def _part(block: types.ContentBlock) -> Any:
    match block:
        case types.TextContent(text=text):
            return _parsed(text)
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return {"source": str(resource.uri), "text": resource.text}
        case types.EmbeddedResource(resource=resource):
            return {"source": str(resource.uri), "omitted": resource.mime_type or "binary data"}
        case types.ResourceLink():
            return {"source": str(block.uri), "name": block.name}
        case _:
            return {"omitted": block.mime_type}


def _parsed(text: str) -> Any:
    """Many servers send JSON as text. Other text stays text: "1.10" may be a version."""
    try:
        return json.loads(text) if text.lstrip().startswith(("{", "[")) else text
    except (ValueError, RecursionError):
        return text
