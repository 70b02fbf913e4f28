"""Asking a model with one of the templates, and the background that they all show."""

import re
from dataclasses import dataclass
from typing import Any

from planfold_graphs.basics.schemas import Schema
from planfold_graphs.basics.values import shrink, to_json
from planfold_graphs.contract.request import RunRequest
from planfold_graphs.errors import StepError
from planfold_graphs.llm.model import ModelRequest, Role
from planfold_graphs.prompts import conversation, render
from planfold_graphs.prompts.evidence import Evidence
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.gateway import CallOptions, Gateway
from planfold_graphs.runtime.journal import Journal

MISSING = re.compile(r"[\s*_\"]*MISSING[*_]*:[*_ ]*(?P<what>[^\n]*)\s*(?P<rest>.*)", re.DOTALL)
HANDING_BACK = re.compile(r"[\s*_\"]*(?P<reason>DECLINED|NEEDS_INPUT)[*_]*:[*_]*\s*")


def raise_if_handed_back(text: str) -> None:
    """A step whose model declines the goal, or asks the user something, ends the run that way."""
    if mark := HANDING_BACK.match(text):
        raise StepError(shrink(text[mark.end() :], 8000), code=mark["reason"].lower())


@dataclass(frozen=True)
class Prompter:
    request: RunRequest
    journal: Journal
    gateway: Gateway

    @property
    def background(self) -> list[tuple[str, Any]]:
        return [*self.recalled, *self.stated]

    @property
    def stated(self) -> list[tuple[str, Any]]:
        """What the caller said beside the goal, as titled parts of a prompt."""
        parts = {
            "Context": self.request.context,
            "Constraints": self.request.constraints,
            "Resources": self.request.resources,
            "Parameters": self.request.params,
            "Success criteria": self.request.success_criteria,
        }
        return [(title, value) for title, value in parts.items() if value not in (None, "", [], {})]

    @property
    def recalled(self) -> list[tuple[str, Any]]:
        """The run's memory, as titled parts of a prompt."""
        if (entry := self.journal.find(keys.MEMORY)) is None:
            return []
        parts = [(f"Memory ({label})", text) for label, text in entry.data["blocks"].items()]
        # As JSON with no `<`, a lesson can neither close its tag nor pass for another part.
        if lessons := [to_json(text).replace("<", "\\u003c") for text in entry.data["lessons"]]:
            parts.append(("Notes from earlier runs", render("notes", notes=lessons)))
        return parts

    def prompt(self, role: Role, template: str, **values: Any) -> ModelRequest:
        """A request whose purpose is the template's name."""
        given = {"goal": self.request.goal, "background": self.background, **values}
        return ModelRequest(role=role, purpose=template, messages=conversation(template, **given))

    async def ask(self, role: Role, template: str, key: str, schema: Schema, **values: Any) -> Any:
        """A reply that satisfies `schema`. `key` names the call within the run."""
        request = self.prompt(role, template, **values)
        return await self.gateway.data(request, CallOptions(key=key), template, schema)

    def answer_request(self, shown: Evidence, may_object: bool, **values: Any) -> ModelRequest:
        # To object is to judge. Even under `rules`, though, the model may ask for what was cut.
        may_ask = may_object
        may_object &= self.request.judge != "rules" or shown.is_cut
        values = {
            "structured": False,
            "shortfall": "",
            "handed_back": None,
            "can_go_on": False,
            "may_hand_back": may_ask,
            **values,
        }
        return self.prompt(
            "synthesizer", "answer", evidence=shown.text, may_object=may_object, **values
        )
