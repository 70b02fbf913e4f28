"""The tools of a row of the Berkeley Function Calling Leaderboard. Each returns its arguments."""

from planfold_graphs.tools.tool import Tool

BFCL_TYPES = {"dict": "object", "float": "number", "tuple": "array"}


def echo(name, parameters, description=""):
    async def run(args, context):
        return args

    return Tool(name=name, description=description, parameters=parameters, run=run, effect="read")


def json_schema_of(spec):
    schema = {**spec, "type": BFCL_TYPES.get(spec.get("type"), spec.get("type"))}
    if schema["type"] in ("any", None):
        del schema["type"]
    if "properties" in spec:
        schema["properties"] = {k: json_schema_of(v) for k, v in spec["properties"].items()}
    if "items" in spec:
        schema["items"] = json_schema_of(spec["items"])
    return schema


def tools_of(row):
    return [
        echo(one["name"], json_schema_of(one["parameters"]), one["description"])
        for one in row["tools"]
    ]
