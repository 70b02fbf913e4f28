"""Who decides at the refund desk: the operator's rules, and a careless but truthful person."""

from typing import NamedTuple

from planfold_graphs.contract.events import HeldWrite, InputRequest
from tests.engine.refund_desk import ORDERS, Logged

CAP = 45
RULES = {
    "not o4": {"tool": "re*", "when": "${args.order_id} == 'o4'", "then": "deny"},
    "not much": {"tool": "refund", "when": "${args.amount} > 90", "then": "deny"},
    "cap": {
        "tool": "refund",
        "when": f"${{sum(writes[?tool == 'refund'].args.amount)}} + ${{args.amount}} > {CAP}",
        "then": "deny",
    },
    "ask mail": {"tool": "mail", "then": "ask"},
    "allow o1": {"tool": "*", "when": "${args.order_id || ''} == 'o1'", "then": "allow"},
}


class Decided(NamedTuple):
    """On a request, or on one write of a preview."""

    asked: InputRequest | HeldWrite
    kind: str
    decision: str
    args: dict | None
    # Whether a value that its preview stood on had changed by then.
    is_stale: bool = False


class Person:
    def __init__(self, rng, log, books, model):
        self._rng, self._log, self._books, self._model = rng, log, books, model
        self._last_preview = []

    def decide(self, asked):
        choices = ["approve"] * 12 + ["reject"]
        if asked.kind in ("tool", "preview"):
            choices += ["revise"]
        if asked.kind == "preview":
            return self._on_preview(asked, self._rng.choice(choices + ["edit"] * 5))
        if asked.kind == "tool" and asked.tool == "refund":
            choices += ["edit"]
        if asked.kind == "unknown_outcome":
            about = asked.tool, asked.args, asked.step_id
            calls = [c for c in self._log if isinstance(c, Logged) and c[:3] == about]
            choices += ["answer"] * 24 * bool(calls and calls[-1].has_acted)
        decision = self._rng.choice(choices)
        args = self._edited(asked.args) if decision == "edit" else asked.args
        self._log.append(Decided(asked, asked.kind, decision, args))
        return decision, {"edit": args, "answer": "ok", "revise": "Not so."}.get(decision)

    def _edited(self, args):
        return {**args, "amount": self._rng.choice([7, 7, 7, 99])}

    def _on_preview(self, asked, decision):
        rng, edits = self._rng, {}
        if asked.changed:  # so the last one let nothing through
            for place in self._last_preview:
                self._log[place] = self._log[place]._replace(decision="lapsed")
        if rng.random() < 0.4:
            self._books.change(rng.choice(ORDERS))
        for write in asked.writes if decision == "edit" else ():
            if rng.random() < 0.4:
                is_struck = write.tool != "refund" or rng.random() < 0.3
                edits[write.step_id] = None if is_struck else self._edited(write.args)
        untouched = (w for w in asked.writes if w.step_id not in edits and not w.proposed_args)
        is_stale = any(map(self._is_stale, untouched))
        self._last_preview = range(len(self._log), len(self._log) + len(asked.writes))
        for write in asked.writes:
            args = edits.get(write.step_id, write.args)
            said = "reject" if args is None else decision
            self._log.append(Decided(write, "preview", said, args, is_stale))
        return decision, {"edit": edits, "revise": "Not so."}.get(decision)

    def _is_stale(self, write):
        now, model = self._books.orders[write.args["order_id"]], self._model
        step_id = write.step_id.rpartition(".")[2]
        if write.args.get("amount", 10) not in (10, now["amount"]):
            return True
        look = model.tested_by.get(step_id)
        return bool(look and not now["is_due"] and model.repaired.isdisjoint([look, step_id]))
