"""A run's writes as rules read them.

To go through all of them for each call would take quadratic time. So the usual sums and counts
are kept up as writes come and go, and any other reference is worked out from the whole list.
"""

import re
from collections import Counter
from collections.abc import Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from planfold_graphs.errors import StepError
from planfold_graphs.plan.references import bind, names_in, resolve
from planfold_graphs.plan.scanning import Token, replace_tokens
from planfold_graphs.runtime.ledger import Ledger
from planfold_graphs.runtime.writes import MAY_HAVE_ACTED, WriteRecord
from planfold_graphs.tools.code import Code
from planfold_graphs.tools.tool import Tool

# As in ${sum(writes[?tool == 'refund' && args.customer == ${args.customer}].args.amount)}.
_FIXED = r"[\w.]+\s*[=!<>]=?\s*(?:'[^'$]*'|[-\w.`]+)"
_KEYED = r"(?P<field>\w+(?:\.\w+)*)\s*==\s*(?P<key>\$\{[\w.]+\})"
_FILTER = rf"\[\?\s*(?:{_FIXED}\s*&&\s*)*(?:{_KEYED}|{_FIXED})(?:\s*&&\s*{_FIXED})*\s*\]"
_TOTAL = re.compile(rf"\$\{{(?:sum|length)\(writes(?:(?:{_FILTER}|\[\*?\])(?:\.\w+)*)?\)\}}")


class WritesSoFar:
    """Those that wait or are in flight count, or many at once would each pass under a cap."""

    def __init__(self, ledger: Ledger, tools: Mapping[str, Tool]) -> None:
        self._ledger, self._tools = ledger, tools
        self._tallies: dict[str, _Tally] = {}

    def bound(
        self, when: str, values: Mapping[str, Any], but_for: WriteRecord | None, *, waiting: bool
    ) -> Code:
        """A rule's condition with its values. `waiting` counts writes that have not started."""
        totals: list[int | float] = []

        def shortened(token: Token) -> str:
            form = _TOTAL.fullmatch(token.text)
            if not form or (total := self._tally(form).total(values, but_for, waiting)) is None:
                return token.text
            totals.append(total)
            return f"${{totals[{len(totals) - 1}]}}"

        rest = replace_tokens(when, shortened)
        records = self._ledger.records.values() if "writes" in names_in(rest) else ()
        others = (r for r in records if r is not but_for and (waiting or _has_started(r)))
        writes = [*filter(None, map(self._shown, others))]
        return bind(rest, {**values, "totals": totals, "writes": writes})

    def _tally(self, form: re.Match[str]) -> "_Tally":
        tally = self._tallies.get(form[0]) or self._tallies.setdefault(form[0], _Tally(form))
        for record in dict.fromkeys(self._ledger.changes[tally.seen :]):
            tally.put(record, self._shown(record))
        tally.seen = len(self._ledger.changes)
        return tally

    def _shown(self, record: WriteRecord) -> dict[str, Any] | None:
        write, tool = record.write, self._tools.get(record.write.tool)
        if write.outcome not in MAY_HAVE_ACTED:
            return None
        args = {**tool.defaults(write.args), **write.args} if tool else write.args
        return {
            "step_id": write.step_id,
            "tool": write.tool,
            "args": args,
            "outcome": write.outcome,
        }


class _Share(NamedTuple):
    """What one write adds, and under which value of the filter's field."""

    amount: Fraction
    key: Any
    # The key's type, or `_FAULTY` if the reference has no value for this write alone.
    kind: type | None
    has_started: bool


_FAULTY = StepError


class _Tally:
    def __init__(self, form: re.Match[str]) -> None:
        self._key, self._field, self._of_one = form["key"], form["field"], form[0]
        if self._key:
            self._of_one = form[0][: form.start("key")] + self._field + form[0][form.end("key") :]
        # How many of the ledger's changes it has taken in.
        self.seen = 0
        self._shares: dict[WriteRecord, _Share] = {}
        self._totals: dict[tuple[Any, bool], Fraction] = {}
        self._kinds: Counter[type | None] = Counter()

    def put(self, record: WriteRecord, shown: dict[str, Any] | None) -> None:
        if old := self._shares.pop(record, None):
            self._count(old, -1)
        if shown:
            self._shares[record] = self._share(shown, _has_started(record))
            self._count(self._shares[record], 1)

    def total(
        self, values: Mapping[str, Any], but_for: WriteRecord | None, waiting: bool
    ) -> int | float | None:
        """None where only the whole list can tell, since types differ or something is amiss."""
        try:
            key = resolve(self._key, values)
        except StepError:
            return None
        kinds = {kind for kind, count in self._kinds.items() if count and kind}
        if _kind(key) is _FAULTY or kinds - {_kind(key)}:
            return None
        states = (True, False) if waiting else (True,)
        total = sum((self._totals.get((key, state), 0) for state in states), Fraction())
        own = self._shares.get(but_for) if but_for else None
        total -= own.amount if own and own.key == key and own.has_started in states else 0
        return int(total) if total.denominator == 1 else float(total)

    def _share(self, shown: dict[str, Any], has_started: bool) -> _Share:
        try:
            # As it is written, so that 0.1 and 0.2 come to 0.3 whatever has come and gone.
            amount = Fraction(str(resolve(self._of_one, {"writes": [shown]})))
        except StepError:
            return _Share(Fraction(), None, _FAULTY, has_started)
        try:
            key = self._field and resolve(f"${{write.{self._field}}}", {"write": shown})
        except StepError:  # an earlier part of the filter has passed it over
            return _Share(Fraction(), None, _FAULTY if amount else None, has_started)
        return _Share(amount, None if _kind(key) is _FAULTY else key, _kind(key), has_started)

    def _count(self, share: _Share, times: int) -> None:
        place = share.key, share.has_started
        self._totals[place] = self._totals.get(place, 0) + times * share.amount
        self._kinds[share.kind] += times


def _kind(key: Any) -> type | None:
    kinds: dict[type, type | None] = {str: str, int: float, float: float, type(None): None}
    return kinds.get(type(key), _FAULTY)


def _has_started(record: WriteRecord) -> bool:
    return bool(record.attempts) or record.write.outcome != "pending"
