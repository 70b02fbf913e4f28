"""Reads YAML as JSON data, and writes it so that any reader takes it for the same data."""

import re
from contextlib import suppress
from typing import Any, NoReturn

import yaml

from planfold_graphs.basics.limits import NESTING, PLAN_STEPS
from planfold_graphs.errors import Issue, PlanError
from planfold_graphs.plan.model import BLOCK_KEYS

_TOO_DEEP = f"the YAML is nested more than {NESTING} deep, which is the limit"
# Text that YAML 1.2 reads as a number, though PyYAML would leave it unquoted.
_NUMBER = re.compile(r"[-+]?[\d.]+([eE][-+]?\d+)?")
# YAML 1.1 takes these for line ends.
_BREAKS = re.compile("[\x85\u2028\u2029]")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    needs_quotes = _BREAKS.search(text) or _NUMBER.fullmatch(text)
    style = '"' if needs_quotes else "|" if "\n" in text else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _text)


def write_yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


class _PlainLoader(yaml.SafeLoader):
    """YAML with JSON's idea of a plain value: `no`, `007`, `12:30` and dates stay text."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            refuse_line(self.line + 1, "YAML aliases are not supported")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping: dict[Any, Any] = {}
        for key, value in node.value:
            if not isinstance(key.value, str) or key.value in mapping:
                refuse_line(key.start_mark.line + 1, "each key must be plain text, and given once")
            mapping[key.value] = self.construct_object(value, deep=True)
        return mapping


_PlainLoader.yaml_implicit_resolvers = {}
for _tag, _pattern in {
    "null": r"(~|null|Null|NULL|)$",
    "bool": r"(true|True|TRUE|false|False|FALSE)$",
    "int": r"-?(0|[1-9]\d*)$",
    "float": r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$",
}.items():
    _PlainLoader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(_pattern), None)


_YAML_HINTS = {
    "\t": ". Indent with spaces, not tabs",
    "\xa0": ". The line holds a no-break space",
    "${": ". Put quotes around a value that holds ${",
}


def read_yaml(text: str, most_steps: int = PLAN_STEPS) -> Any:
    with suppress(yaml.YAMLError, ValueError):  # which the reader explains better
        _check_size(text, most_steps)
    try:
        return yaml.load(text, _PlainLoader)
    except yaml.MarkedYAMLError as error:
        index = error.problem_mark.line if error.problem_mark else 0
        line = "".join(text.splitlines()[index : index + 1])
        hint = next((hint for sign, hint in _YAML_HINTS.items() if sign in line), "")
        refuse_line(index + 1, f"not valid YAML: {error.problem}{hint}")
    except RecursionError:
        refuse_line(1, _TOO_DEEP)
    except (yaml.YAMLError, ValueError) as error:
        refuse_line(text.count("\n", 0, getattr(error, "position", 0)) + 1, "not valid YAML")


def _check_size(text: str, most_steps: int) -> None:
    """With libyaml's parser, which is ten times as fast as the reader."""
    # For each open collection: whether it is a plan or a step, a list of steps, or other data.
    around, key, steps = ["holder"], "plan", 0
    for event in yaml.parse(text, yaml.CSafeLoader):
        line = event.start_mark.line + 1 if event.start_mark else 1
        is_step = around[-1] == "steps" and isinstance(event, yaml.NodeEvent)
        if (steps := steps + is_step) > most_steps:
            message = f"Line {line}: the plan has over {most_steps} steps (`ceilings.max_steps`)."
            raise PlanError([Issue(code="too_many_steps", message=message)])
        if isinstance(event, yaml.CollectionStartEvent):
            is_of_plan = is_step or (around[-1] == "holder" and key in ("plan", *BLOCK_KEYS))
            is_list = isinstance(event, yaml.SequenceStartEvent)
            around.append(("steps" if is_list else "holder") if is_of_plan else "data")
            if len(around) > NESTING + 1:
                refuse_line(line, _TOO_DEEP)
        elif isinstance(event, yaml.CollectionEndEvent):
            around.pop()
        elif isinstance(event, yaml.ScalarEvent):
            key = event.value


def refuse_line(line: int, reason: str) -> NoReturn:
    raise PlanError([Issue(code="malformed", message=f"Line {line}: {reason}.")]) from None
