"""Reads plan files: JSON, YAML, ReWOO lines or a numbered list."""

import ast
import json
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, NoReturn

from planfold.formats.yaml_text import read_yaml, refuse_line
from planfold_graphs.plan.model import AgentStep, LlmStep, Plan, Step, ToolStep
from planfold_graphs.plan.references import brace, escape
from planfold_graphs.plan.scanning import NAME
from planfold_graphs.tools.tool import Tool

_REWOO = re.compile(rf"[#$]?(?P<id>{NAME})\s*=\s*(?P<tool>[\w.-]+)\s*\[(?P<input>.*)\]")
_NUMBERED = re.compile(
    r"[*#\s]*(?:step\s*)?\(?\d+\s*[.):](?![\d.])(?:\*\*(?=\s))?\s*(?P<text>\S.*)", re.IGNORECASE
)
_FENCE = re.compile(r"\A\s*(```\w*)[ \t]*\n.*\n(```)\s*\Z", re.DOTALL)
_COMMENT = re.compile(r"#(\s|#|$)|//")
_REMARK = re.compile(r"plan\s*\d*\s*:\s*", re.IGNORECASE)


def read_plan(text: str, tools: Mapping[str, Tool]) -> Any:
    """The plan in `text` as JSON data, not yet validated. Raises `PlanError` with the line."""
    text = text.removeprefix("\ufeff")
    if fence := _FENCE.match(text):  # as copied from a chat; the lines keep their numbers
        text = text[: fence.start(1)] + text[fence.end(1) : fence.start(2)]
    every = enumerate(map(str.strip, text.split("\n")), 1)
    lines = [(n, s) for n, s in every if s and (_NUMBERED.match(s) or not _COMMENT.match(s))]
    if not lines:
        refuse_line(1, "the plan is empty")
    first, opening = lines[0]
    if re.match(r"\{|\[\s*($|[{\]])", opening):
        return _json("\n" * (first - 1) + text.split("\n", first - 1)[-1])
    if not any(re.match(r"steps\s*:\s*($|[\[#])|-\s+(\{|\w+:)", line) for _, line in lines):
        if any(_call_in(line) for _, line in lines):
            return Plan(steps=_rewoo(lines, tools)).model_dump()
        if any(_NUMBERED.match(line) for _, line in lines):
            return Plan(steps=_numbered(lines, tools)).model_dump()
    if not isinstance(data := read_yaml(text), dict | list):
        refuse_line(first, "this is not JSON, YAML, ReWOO lines or a numbered list")
    return data


def _json(text: str) -> Any:
    def line_of(pattern: str) -> int:
        found = re.search(pattern, text, re.DOTALL)
        return text.count("\n", 0, found.end() if found else 0) + 1

    def without_twins(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                name = re.escape(json.dumps(key, ensure_ascii=False))
                # Both in one object, so with nothing but whole objects between them.
                line = line_of(
                    rf"{name}\s*:(?:[^{{}}]|\{{(?:[^{{}}]|\{{[^{{}}]*\}})*\}})*?{name}\s*:"
                )
                refuse_line(line, f"{key!r} is given twice in one object")
        return dict(pairs)

    def no_constant(name: str) -> NoReturn:
        refuse_line(line_of(rf"[:,\[]\s*{name}"), f"{name} is not a JSON value")

    try:
        return json.loads(text, object_pairs_hook=without_twins, parse_constant=no_constant)
    except json.JSONDecodeError as error:
        refuse_line(error.lineno, f"not valid JSON at column {error.colno}: {error.msg}")
    except (RecursionError, ValueError):
        refuse_line(1, "the JSON is nested too deeply, or a number in it is too long")


def _call_in(line: str) -> re.Match[str] | None:
    """A call that is all of the line, but for a remark or a number before it."""
    if _REMARK.match(line):
        return _REWOO.search(line)
    item = _NUMBERED.match(line)
    call = _REWOO.match(line, item.start("text") if item else 0)
    return call if call and not line[call.end() :].strip(" .;") else None


def _rewoo(lines: list[tuple[int, str]], tools: Mapping[str, Tool]) -> list[Step]:
    steps: list[Step] = []
    remark = None
    for number, line in lines:
        call = _call_in(line)
        if _REMARK.match(line):
            remark = _REMARK.sub("", line[: call.start() if call else None], 1).strip() or None
        elif call is None and not (line.startswith("#") and "=" not in line):
            refuse_line(number, 'expected a line such as E1 = Search["text"]')
        if call:
            steps.append(_rewoo_step(number, call, remark, tools))
            remark = None
    return brace(steps, {step.id for step in steps}, marks="$#")


def _rewoo_step(
    number: int, call: re.Match[str], remark: str | None, tools: Mapping[str, Tool]
) -> Step:
    by_lower_case = {name.lower(): name for name in tools}
    name = call["tool"]
    name = name if name in tools else by_lower_case.get(name.lower(), name)
    values, named = _inputs(re.sub(r'^“([^"“”]*)”$', r'"\1"', call["input"].strip()))
    if name not in tools and name.lower() == "llm":
        prompt = str(values[0]) if len(values) == 1 else call["input"]
        if not prompt.strip():
            refuse_line(number, "LLM[...] needs a prompt")
        return LlmStep(id=call["id"], description=remark, prompt=prompt)
    # An unknown tool is left for validation, which reports it along with every other issue.
    parameters = list(tools[name].parameters.get("properties", {})) if name in tools else ["input"]
    if len(values) > len(parameters):
        if len(parameters) != 1:
            refuse_line(number, f"{name} takes {len(parameters)} arguments, not {len(values)}")
        values = [call["input"]]
    args = dict(zip(parameters, values, strict=False)) | named
    return ToolStep(id=call["id"], description=remark, tool=name, args=args)


def _inputs(text: str) -> tuple[list[Any], dict[str, Any]]:
    """Quoted or numeric arguments, by position or name. Anything else is one piece of text."""
    quoted = re.sub(
        rf"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|[$#]\{{?{NAME}(?:\.\w+|\[\d+\])*\}}?""",
        lambda match: match[1] or json.dumps(match[0]),
        text,
    )
    try:
        call: Any = ast.parse(f"f({quoted})", mode="eval").body
        values = [ast.literal_eval(arg) for arg in call.args]
        named = {word.arg: ast.literal_eval(word.value) for word in call.keywords}
        values, named = json.loads(json.dumps([values, named]))
    except (SyntaxError, ValueError, TypeError, AttributeError, RecursionError):
        return [text], {}
    return values, named


def _numbered(lines: list[tuple[int, str]], tools: Mapping[str, Tool]) -> list[Step]:
    texts: list[str] = []
    for _, line in lines:
        line = " ".join(line.split())
        if item := _NUMBERED.match(line):
            texts.append(item["text"])
        elif texts:  # what comes before the first item is a heading
            texts[-1] += f" {line}"
    steps: list[Step] = []
    for number, text in enumerate(texts, 1):
        id_, earlier = f"s{number}", [step.id for step in steps]
        named = [name for name in tools if re.search(rf"`{re.escape(name)}`", text)]
        if not tools or (steps and not named and _NEEDS_NO_TOOL.match(text)):
            steps.append(LlmStep(id=id_, prompt=escape(text), depends_on=earlier))
        else:
            goal = escape(text)
            steps.append(AgentStep(id=id_, goal=goal, tools=named or None, depends_on=earlier))
    return steps


_NEEDS_NO_TOOL = re.compile(
    r"(then,? |finally,? )?(summari[sz]e|explain|draft|compose|rewrite|rephrase|translate|compare"
    r"|decide|conclude|answer|reply|respond|report|say|state|tell"
    r"|write (a|an|one|the) ([\w-]+ ){0,2}(line|sentence|paragraph|summary|reply|answer|note))\b",
    re.IGNORECASE,
)
