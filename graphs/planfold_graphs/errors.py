"""Errors, named by who must act on them."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel

from planfold_graphs.basics.redaction import masked
from planfold_graphs.basics.values import shrink, to_text


class Error(BaseModel):
    """What went wrong, as it appears on a run, a step or an event."""

    code: str
    message: Annotated[str, AfterValidator(masked)]


class Issue(BaseModel):
    """One reason why a plan cannot run."""

    step_id: str | None = None
    code: str
    message: str

    def __str__(self) -> str:
        return f"{self.step_id}: {self.message}" if self.step_id else self.message


class PlanfoldError(Exception):
    """The base of planfold's errors. Its message is fit to show to a person as it is."""

    code = "error"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        # A lone surrogate, from a server's reply or a file's name, could not be stored.
        super().__init__(masked(str(message).encode(errors="replace").decode()))
        self.code = code or self.code

    @property
    def error(self) -> Error:
        return Error(code=self.code, message=str(self))


class ConfigError(PlanfoldError):
    """The operator must change a setting, a file or the installation."""

    code = "configuration"


class RequestError(PlanfoldError):
    """The caller must change the request."""

    code = "invalid_request"


class PlanError(RequestError):
    """A plan cannot run; `issues` holds the reasons."""

    code = "invalid_plan"

    def __init__(self, issues: list[Issue]) -> None:
        super().__init__("The plan is not valid:\n" + "\n".join(f"- {issue}" for issue in issues))
        self.issues = issues

    def __reduce__(self) -> tuple[type["PlanError"], tuple[list[Issue]]]:
        """A process pool or a task queue pickles it, and would pass the message as `issues`."""
        return type(self), (self.issues,)


class NotFoundError(RequestError):
    """There is no such thing, or it is another owner's."""

    code = "not_found"


class ConflictError(RequestError):
    """The run is past the point at which this could be done."""

    code = "conflict"


class TooLargeError(RequestError):
    """An upload is over the limit."""

    code = "too_large"

    @classmethod
    def of_upload(cls, name: str, most_bytes: int) -> "TooLargeError":
        fix = "Split it or gzip it, or raise the setting `max_upload_mb`."
        return cls(f"{name} is over the limit of {most_bytes / 1e6:,g} MB. {fix}")


class BusyError(RequestError):
    """The owner has too many runs in hand. The same request may succeed later."""

    code = "too_many_runs"


class NoModelError(ConfigError):
    """The request needs a model, and the operator has named none."""

    code = "no_model"


class RejectedError(PlanfoldError):
    """A person rejected the plan."""

    code = "rejected"


class StepError(PlanfoldError):
    """One step failed. The run goes on without it."""

    code = "step_failed"


class ToolError(StepError):
    """Raise this in a tool that changed nothing and would fail the same way again.

    The step is not retried, and the model reads the message when it mends the plan.
    """

    code = "tool_error"


class SignInError(StepError):
    """A call can go on once a person has done what the message says. It may have acted."""

    code = "sign_in"


class BudgetError(PlanfoldError):
    """One of the run's limits does not allow what was about to be spent."""

    code = "budget"


class ModelError(PlanfoldError):
    """A model call failed.

    `transient` says that the same request may succeed later, after `retry_after` seconds where
    the server named a time. `adapted` says that the model has since changed how it sends such a
    request, so the call should be made again at once.
    """

    code = "model_error"

    def __init__(
        self,
        message: str,
        *,
        code: str | None = None,
        transient: bool = False,
        retry_after: float | None = None,
        adapted: bool = False,
    ) -> None:
        super().__init__(message, code=code)
        self.transient = transient
        self.retry_after = retry_after
        self.adapted = adapted


class StoreError(PlanfoldError):
    """The run's journal cannot be written, so nothing more may be started."""

    code = "store_unavailable"


def rejection(what: str, reason: Any) -> StepError:
    said = f": {to_text(shrink(reason, 500))}" if reason else "."
    return StepError(f"A person rejected {what}{said}", code="rejected")
