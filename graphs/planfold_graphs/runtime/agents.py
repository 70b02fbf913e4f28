"""A named agent: what the operator has chosen for a kind of work."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from planfold_graphs.contract.reports import AgentInfo
from planfold_graphs.contract.request import Approval, Limits, RunRequest
from planfold_graphs.errors import RequestError
from planfold_graphs.runtime.rules import Rule


class NamedAgent(BaseModel):
    """What it leaves out is left to the settings and the request."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    description: str = ""
    instructions: str = ""
    tools: list[str] | None = None
    model: str | None = None
    strategy: str | None = None
    approve: Approval | None = None
    rules: list[Rule] = []
    limits: Limits = Limits()

    @property
    def own_limits(self) -> dict[str, Any]:
        return self.limits.model_dump(exclude_unset=True, exclude_none=True)

    def info(self, name: str) -> AgentInfo:
        shown = self.model_dump(include=set(AgentInfo.model_fields))
        return AgentInfo(**{**shown, "name": name, "limits": self.own_limits})

    def applied_to(self, request: RunRequest) -> RunRequest:
        """The request with this agent's choices. Raises `RequestError` if it would widen one."""
        given = request.limits.model_dump(exclude_unset=True, exclude_none=True)
        if excess := self._excess(request, given):
            message = f"The agent {request.agent} {excess}. A request can only narrow an agent."
            raise RequestError(message, code="wider_than_agent")
        chosen = self.model_dump(include={"tools", "strategy", "approve"}, exclude_none=True)
        update = {name: chosen[name] for name in chosen.keys() - request.model_fields_set}
        return request.model_copy(update={**update, "limits": Limits(**self.own_limits | given)})

    def _excess(self, request: RunRequest, limits: dict[str, Any]) -> str | None:
        given = request.model_fields_set
        for name in request.tools or ():
            if self.tools is not None and name not in self.tools:
                return f"has no tool {name}"
        if "strategy" in given and self.strategy not in (None, request.strategy):
            return f"has the strategy {self.strategy}"
        # A preview shows each call that `writes` would, and checks its reads as well.
        as_strict = (None, "none", request.approve, request.approve == "preview" and "writes")
        if "approve" in given and self.approve not in as_strict:
            return f"has `approve: {self.approve}`"
        for name, most in self.own_limits.items():
            if limits.get(name, most) > most:
                return f"allows `limits.{name}` of {most:.10g} at most"
        return None
