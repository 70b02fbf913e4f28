"""An MCP tool's schemas and results as plain JSON that a plan can refer to."""

import json
from typing import Any

from mcp import types

from planfold_graphs.basics.schemas import Schema, schema_problem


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
        return schema
    inner = schema["properties"]["result"]
    definitions: Schema = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    return {**definitions, **inner} if isinstance(inner, dict) else None


def value(tool: types.Tool, result: types.CallToolResult) -> Any:
    if (structured := result.structured_content) is not None:
        wrapped = _is_wrapped(tool.output_schema or {}) and isinstance(structured, dict)
        return structured.get("result", structured) if wrapped else structured
    parts = [_part(block) for block in result.content]
    if all(isinstance(part, str) for part in parts):
        return "\n".join(parts)
    return parts[0] if len(parts) == 1 else parts


def error_text(result: types.CallToolResult) -> str:
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    if not texts and result.structured_content:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return "\n".join(texts) or "The tool failed and gave no reason."


def _is_wrapped(schema: Schema) -> bool:
    """Server SDKs put a value that is not an object under the single key `result`."""
    fields = schema.get("properties")
    return isinstance(fields, dict) and list(fields) == ["result"]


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
