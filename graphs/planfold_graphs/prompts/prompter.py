"""Asking a model with one of the templates, and the background that they all show."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from planfold_graphs.basics.schemas import Schema
from planfold_graphs.basics.values import shrink, to_json
from planfold_graphs.contract.fields import StopReason
from planfold_graphs.contract.request import RunRequest
from planfold_graphs.contract.run import StepResult
from planfold_graphs.errors import StepError
from planfold_graphs.llm.model import Message, ModelRequest, Role
from planfold_graphs.prompts import conversation, render
from planfold_graphs.prompts.citations import CitationChecker
from planfold_graphs.prompts.earlier_turns import EarlierTurns
from planfold_graphs.prompts.evidence import Evidence
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.gateway import CallOptions, Gateway
from planfold_graphs.runtime.history import History
from planfold_graphs.runtime.journal import Journal
from planfold_graphs.state import Stop

_COLON = r"[*_]* ?[:：]"
MISSING = re.compile(rf"[\s*_\"]*MISSING{_COLON}[*_ ]*(?P<what>[^\n]*)\s*(?P<rest>.*)", re.DOTALL)
_MISSING_LAST = re.compile(rf"(?<=[\n.!?。])[ *_]{{0,8}}MISSING{_COLON}[*_ ]*(?P<what>[^\n]*)")
HANDING_BACK = re.compile(rf"[\s*_\"]*(?P<reason>DECLINED|NEEDS_INPUT){_COLON}[*_]*\s*")


def lack_in(text: str) -> tuple[str, str] | None:
    """What a reply says that it lacks, at its start or its end, and the rest of it."""
    if first := MISSING.match(text):
        return first["what"], first["rest"]
    text = text.rstrip()
    if last := _MISSING_LAST.search(text, text.rfind("\n") + 1):
        return last["what"], text[: last.start()]
    return None


def handed_back(text: str) -> Stop | None:
    """The end that a reply brings which declines the goal, or asks the user something."""
    if mark := HANDING_BACK.match(text):
        reason: StopReason = "declined" if mark["reason"] == "DECLINED" else "needs_input"
        return Stop.because(reason, text[mark.end() :])
    return None


def day_of(time: datetime) -> str:
    return f"{time.astimezone():%A %Y-%m-%d}"


def raise_if_handed_back(text: str) -> None:
    if stop := handed_back(text):
        raise StepError(shrink(stop.error.message, 8000), code=stop.reason)


@dataclass(frozen=True)
class Prompter:
    request: RunRequest
    journal: Journal
    gateway: Gateway
    history: History
    is_planner_embedded: bool = False

    @property
    def background(self) -> list[tuple[str, Any]]:
        return [*self._recalled, *self.stated]

    @cached_property
    def earlier_turns(self) -> EarlierTurns:
        return EarlierTurns.of(self.history.turns, day_of(datetime.now()))

    @property
    def given(self) -> list[Any]:
        """All that a model is told beside the results."""
        earlier = self.earlier_turns.as_text()
        return [self.gateway.instructions, self.request.goal, self.background, earlier]

    def citation_checker(self) -> CitationChecker:
        """For the run's answer, which may also cite what it was shown of earlier turns."""
        given = self.given
        earlier = {
            name: StepResult(status="completed", tool=step.tool, output=given[-1])
            for name, step in self.history.steps.items()
            if step.has_result and f"[{name}" in given[-1]
        }
        return CitationChecker({**earlier, **self.journal.run.steps}, given)

    @property
    def stated(self) -> list[tuple[str, Any]]:
        """What the caller said beside the goal, as titled parts of a prompt."""
        parts = {
            "Context": self.request.context,
            "Constraints": self.request.constraints,
            "Resources": self.request.resources,
            "Parameters": self.request.params,
            "Success criteria": self.request.success_criteria,
            "What the user has said since, which overrules the goal": self.journal.ledger.feedback,
        }
        return [(title, value) for title, value in parts.items() if value not in (None, "", [], {})]

    @property
    def _recalled(self) -> list[tuple[str, Any]]:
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
        whole, background = self.request.goal, self.background
        if whole and whole not in values.get("goal", whole):
            background.append(("This is one part of a larger goal", whole))
        given = {"goal": whole, "background": background, **values}
        is_in_thread = self.request.thread_id is not None
        system, user = conversation(template, is_in_thread=is_in_thread, **given)
        # Beside the goal, the date is taken for a part of it, and queries get filtered by it.
        date = render("today", today=day_of(datetime.now()))
        system = Message(role="system", content=f"{system.content}\n\n{date}")
        earlier = self.earlier_turns.as_stages() if values.get("is_staged") else []
        if self.history.turns and not earlier:
            user = Message(role="user", content=f"{self.earlier_turns.as_text()}\n{user.content}")
        return ModelRequest(role=role, purpose=template, messages=[system, *earlier, user])

    async def ask(self, role: Role, template: str, key: str, schema: Schema, **values: Any) -> Any:
        """A reply that satisfies `schema`, which the template spells out. `key` names the call."""
        request = self.prompt(role, template, **values)
        how = CallOptions(key=key)
        return await self.gateway.data(request, how, template, schema, is_spelt_out=True)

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
