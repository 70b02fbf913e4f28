"""What a user's program can name, read from the real objects as `(place, names)` pairs."""

import inspect
import re
from importlib import import_module

import typer

from planfold.cli.main import app

MODULES = ("planfold", "planfold.testing", "planfold.models")


def marked(name, is_required):
    return f"{name}!" if is_required else name


def python():
    for module in map(import_module, MODULES):
        yield module.__name__, module.__all__
        for name in module.__all__:
            value, place = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isfunction(value):
                yield f"{place}()", parameters(value)
            elif inspect.isclass(value):
                yield from _class(place, value)


def _class(place, kind):
    fields = {**getattr(kind, "model_fields", {}), **getattr(kind, "__dataclass_fields__", {})}
    yield place, [*dir(kind), *fields]
    yield f"{place}()", parameters(kind.__init__, skip=1)
    for name, method in inspect.getmembers(kind, inspect.isfunction):
        is_async = inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method)
        yield f"{place}.{name}()", ["async" if is_async else "plain", *parameters(method, skip=1)]


def parameters(function, skip=0):
    for position, one in enumerate(list(inspect.signature(function).parameters.values())[skip:]):
        if one.kind is one.VAR_KEYWORD:
            yield "**"
        if one.kind is one.POSITIONAL_ONLY:
            yield marked(str(position), one.default is one.empty)
        if one.kind is one.POSITIONAL_OR_KEYWORD:
            yield marked(f"{position}:{one.name}", one.default is one.empty)
        if one.kind is one.KEYWORD_ONLY:
            yield marked(one.name, one.default is one.empty)


def commands(command=None, place="$ planfold"):
    command = command or typer.main.get_command(app)
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    names = [marked(str(position), one.required) for position, one in enumerate(arguments)]
    for option in (one for one in command.params if one not in arguments):
        for flag in option.opts + option.secondary_opts:
            names.append(marked(flag if option.is_flag else f"{flag}=", option.required))
    yield place, names
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{place} {name}")


def studio():
    graph = import_module("planfold.studio").graph
    yield "studio nodes", graph.nodes
    yield "studio input", graph.get_input_jsonschema()["properties"]
    yield "studio state", graph.output_channels


def service(http):
    document = http.get("/openapi.json").json()
    schemas = document["components"]["schemas"]
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route = f"{method.upper()} {re.sub(r'{.*?}', '{}', path)}"
            given = [one for one in operation.get("parameters", ()) if one["in"] != "path"]
            success = min(operation["responses"])
            yield route, [success, *(marked(one["name"], one["required"]) for one in given)]
            yield f"{route} takes", fields(operation.get("requestBody", {}), schemas, is_input=True)
            yield f"{route} gives", fields(operation["responses"][success], schemas)
    for schema in schemas.values():
        for tag in _tags(schema):
            yield tag, fields(schema, schemas, is_input=tag.startswith("step"), is_whole=True)
    for strategy in http.get("/v1/strategies").json():
        yield f"strategy {strategy['name']}", fields(strategy["options"], {}, is_input=True)
    for tool in http.get("/v1/tools").json():
        yield f"tool {tool['name']}", fields(tool["parameters"], {}, is_input=True)
    yield "metrics", re.findall(r"^# TYPE planfold_(\w+)", http.get("/metrics").text, re.M)


def _tags(schema):
    """Events and steps are listed once, under the value that tells them apart."""
    properties = schema.get("properties", {})
    place, field = ("step", "kind") if "depends_on" in properties else ("event", "type")
    tag = properties.get(field, {})
    return [f"{place} {value}" for value in tag.get("enum", [tag.get("const")]) if value]


def fields(schema, schemas, *, is_input=False, is_whole=False, path="", within=()):
    """Each field by its path, and each value of an enum. The names of schemas may change."""
    if (name := schema.get("$ref", "").rpartition("/")[2]) and name not in within:
        schema, within = schemas.get(name, {}), (*within, name)
    if _tags(schema) and not is_whole:
        return
    yield from (f"{path}={value}" for value in schema.get("enum", ()))
    parts = [(path, part) for part in schema.get("anyOf", ())]
    parts += [(path, part) for part in schema.get("content", {}).values()]
    parts += [(path, schema.get(key)) for key in ("schema", "items", "additionalProperties")]
    for field, part in schema.get("properties", {}).items():
        parts.append((inner := f"{path}.{field}".lstrip("."), part))
        yield marked(inner, is_input and field in schema.get("required", ()))
    for inner, part in parts:
        if isinstance(part, dict):
            yield from fields(part, schemas, is_input=is_input, path=inner, within=within)
