"""Outcomes summed up for each strategy and model."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean, median

from pydantic import BaseModel

from planfold.evals.intervals import mean_rate, sign_test
from planfold.evals.outcomes import TrialResult


class Comparison(BaseModel):
    """Against the first strategy and model, case by case."""

    better: int
    worse: int
    p_value: float


class Summary(BaseModel):
    strategy: str
    model: str | None
    cases: int
    runs: int
    right: int
    accuracy: float
    interval: tuple[float, float]
    against_first: Comparison | None
    valid_plan_rate: float | None
    first_pass_rate: float | None
    # From here on, means a run.
    steps: float
    attempts: float
    failed_steps: float
    repairs: float
    replans: float
    model_calls: float
    tool_calls: float
    input_tokens: float
    output_tokens: float
    cost_usd: float | None
    seconds: float
    median_seconds: float
    stop_reasons: dict[str, int]

    @property
    def tokens(self) -> float:
        return self.input_tokens + self.output_tokens


class Report(BaseModel):
    # Runs that are still to be made. Those that the model's server failed are among them.
    unfinished: int
    summaries: list[Summary]

    @property
    def labels(self) -> list[str]:
        has_models = len({summary.model for summary in self.summaries}) > 1
        return [f"{s.strategy} {s.model}" if has_models else s.strategy for s in self.summaries]


def report_of(outcomes: Iterable[TrialResult], unfinished: int) -> Report:
    groups: dict[tuple[str, str | None], list[TrialResult]] = defaultdict(list)
    for outcome in outcomes:
        groups[outcome.strategy, outcome.model].append(outcome)
    first = next(iter(groups.values()), [])
    summaries = [_summary(group, first) for group in groups.values()]
    return Report(unfinished=unfinished, summaries=summaries)


def _summary(group: Sequence[TrialResult], first: Sequence[TrialResult]) -> Summary:
    cases = _by_case(group)
    accuracy, interval = mean_rate(list(cases.values()))
    plans = [o.plan_valid for o in group if o.plan_valid is not None]
    steps = sum(o.steps for o in group)
    costs = [o.usage.cost_usd for o in group if o.usage.model_calls]
    own = ("steps", "attempts", "failed_steps", "repairs", "replans", "seconds")
    used = ("model_calls", "tool_calls", "input_tokens", "output_tokens")
    return Summary(
        strategy=group[0].strategy,
        model=group[0].model,
        cases=len(cases),
        runs=len(group),
        right=sum(o.right for o in group),
        accuracy=accuracy,
        interval=interval,
        against_first=None if group is first else _compared(cases, _by_case(first)),
        valid_plan_rate=fmean(plans) if plans else None,
        first_pass_rate=sum(o.first_pass_steps for o in group) / steps if steps else None,
        cost_usd=sum(filter(None, costs)) / len(group) if costs and None not in costs else None,
        median_seconds=median(o.seconds for o in group),
        stop_reasons=dict(Counter(o.stop_reason for o in group).most_common()),
        **{name: fmean(getattr(o, name) for o in group) for name in own},
        **{name: fmean(getattr(o.usage, name) for o in group) for name in used},
    )


def _by_case(group: Iterable[TrialResult]) -> dict[str, list[bool]]:
    cases: dict[str, list[bool]] = defaultdict(list)
    for outcome in group:
        cases[outcome.case].append(outcome.right)
    return cases


def _compared(own: dict[str, list[bool]], other: dict[str, list[bool]]) -> Comparison:
    leads = [fmean(own[case]) - fmean(other[case]) for case in own.keys() & other.keys()]
    better, worse = sum(lead > 0 for lead in leads), sum(lead < 0 for lead in leads)
    return Comparison(better=better, worse=worse, p_value=sign_test(better, worse))


def _percent(rate: float | None) -> str:
    return "" if rate is None else f"{rate:.1%}"


def _lead(summary: Summary) -> str:
    lead = summary.against_first
    return f"+{lead.better} -{lead.worse}, p={lead.p_value:.2g}" if lead else ""


_ROWS: dict[str, Callable[[Summary], str]] = {
    "model": lambda s: s.model or "",
    "right": lambda s: f"{s.right} of {s.runs}",
    "accuracy": lambda s: _percent(s.accuracy),
    "95% interval": lambda s: " to ".join(map(_percent, s.interval)),
    "cases against the first": _lead,
    "valid plans": lambda s: _percent(s.valid_plan_rate),
    "first-pass steps": lambda s: _percent(s.first_pass_rate),
    "steps a run": lambda s: f"{s.steps:.2f}",
    "attempts": lambda s: f"{s.attempts:.2f}",
    "failed steps": lambda s: f"{s.failed_steps:.3f}",
    "repairs": lambda s: f"{s.repairs:.3f}",
    "replans": lambda s: f"{s.replans:.3f}",
    "model calls": lambda s: f"{s.model_calls:.2f}",
    "tool calls": lambda s: f"{s.tool_calls:.2f}",
    "tokens in": lambda s: f"{s.input_tokens:,.0f}",
    "tokens out": lambda s: f"{s.output_tokens:,.0f}",
    "US dollars": lambda s: "" if s.cost_usd is None else f"{s.cost_usd:.5f}",
    "seconds (median)": lambda s: f"{s.seconds:.2f} ({s.median_seconds:.2f})",
}


def table(report: Report) -> list[list[str]]:
    """A column for each summary, and a row for each measure that any of them has."""
    summaries = report.summaries
    rows = [[name, *map(cell, summaries)] for name, cell in _ROWS.items()]
    reasons = dict.fromkeys(reason for s in summaries for reason in s.stop_reasons)
    rows += [[f"stop: {r}", *(str(s.stop_reasons.get(r, 0)) for s in summaries)] for r in reasons]
    head = ["strategy", *(summary.strategy for summary in summaries)]
    return [head, *([cell or "-" for cell in row] for row in rows if any(row[1:]))]
