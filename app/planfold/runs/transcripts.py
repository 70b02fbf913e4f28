"""Chats whose client sends all messages each time, and names no thread.

A run is tagged with the messages that started it, so the next request finds its thread. A reply
that asks something holds a reference, so a yes decides what that reply showed, and nothing later.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from secrets import token_hex
from typing import Any, NamedTuple

from planfold.runs import guests
from planfold.runs.service import Runs
from planfold_graphs.admission import parse_request
from planfold_graphs.basics.blocking import in_thread
from planfold_graphs.basics.values import digest
from planfold_graphs.contract.events import InputRequest
from planfold_graphs.contract.fields import Usage, now
from planfold_graphs.contract.request import Decision
from planfold_graphs.contract.run import Run
from planfold_graphs.errors import ConflictError, NotFoundError
from planfold_graphs.runtime.journal import Journal

_REFERENCE = re.compile(r"\(ref ([0-9a-f]{24})-(\d{1,9})\)\s*\Z")
_YES_OR_NO = re.compile(r"(yes|no)[.!]*", re.IGNORECASE)
_LOOKALIKES = 5
# OpenAI's SDKs wait ten minutes for each of three tries.
_RETRY_SECONDS = 1800


class Said(NamedTuple):
    role: str
    text: str


class Turn(NamedTuple):
    run_id: str
    # What the run had used before this message.
    spent: Usage = Usage()


def reply_of(run: Run) -> str:
    """For a run that has ended or waits."""
    if run.has_ended:
        return guests.ending(run)
    shown = _shown(run)
    parts = [*map(guests.worded, shown)]
    if not all(map(guests.is_theirs, run.waiting_for)):
        parts.insert(
            0, "A part of this waits for someone else." if shown else guests.WAITS_FOR_ANOTHER
        )
    if shown and shown[0].kind != "question":
        parts.append("Reply yes or no, or say what to change.")
    return "\n\n".join(parts) + f" (ref {run.id.removeprefix('run_')}-{run.last_seq})"


def _shown(run: Run) -> list[InputRequest]:
    """One message can answer one question, or any number of approvals."""
    own = [*filter(guests.is_theirs, run.waiting_for)]
    return [request for request in own if request.kind == "question"][:1] or own


@dataclass(frozen=True)
class Transcript:
    runs: Runs
    owner: str | None
    # The last is the user's.
    messages: Sequence[Said]
    # Of the request that a new run gets.
    fields: dict[str, Any] = field(default_factory=dict)
    # Tells apart people who say the same words.
    speaker: str | None = None

    async def take(self, idempotency_key: str | None, *, is_retry: bool) -> Turn:
        """Start a run for the last message, or decide with it. Raises `RequestError`."""
        earlier, tag = self.messages[:-1], self._tag(self.messages)
        if asked := await self._as_referred_to(earlier):
            if await self._decide(asked, self.messages[-1].text):
                return Turn(asked.id, asked.usage)
            if not (run := await self.runs.get(asked.id)).has_ended:
                return Turn(run.id, run.usage)
        records = self.runs.store.runs
        if idempotency_key:
            if tried := await records.started_with(self.owner, tag + digest(idempotency_key)):
                return Turn(tried)
        elif is_retry and (tried := await self._first_try(tag)):
            return Turn(tried)
        return Turn(await self._start(asked or await self._that_replied(earlier), idempotency_key))

    def _tag(self, messages: Sequence[Said]) -> str:
        # With no speaker, it may be the system message alone that says who the customer is.
        who = self.speaker or [self.fields.get("instructions")]
        return digest(self.fields.get("agent"), who, messages)

    async def _first_try(self, tag: str) -> str | None:
        """It may never have come, and then an older run for the same words must not answer."""
        records = self.runs.store.runs
        ids = await records.tagged(self.owner, tag, _LOOKALIKES)
        for run in await records.page(self.owner, limit=len(ids), among=ids):
            request = await records.request_of(run.id)
            is_same = all(getattr(request, name) == value for name, value in self.fields.items())
            age = (now() - (run.finished_at or run.created_at)).total_seconds()
            if is_same and (age < _RETRY_SECONDS or run.status in ("queued", "running")):
                return run.id
        return None

    async def _start(self, last: Run | None, key: str | None) -> str:
        async def submit(thread_id: str, context: Any) -> str:
            own = {"goal": self.messages[-1].text, "thread_id": thread_id, "context": context}
            request = await in_thread(lambda: parse_request({**self.fields, **own, "cite": False}))
            tag = self._tag(self.messages)
            return (await self.runs.submit(request, self.owner, key or token_hex(), tag)).id

        # A thread that has gone on is another chat's, or holds a turn that has been taken back.
        if last and last.thread_id and last.agent == self.fields.get("agent"):
            ids = await self.runs.store.turns.run_ids(self.owner, last.thread_id)
            if ids[-1:] == [last.id]:
                # Messages from before the thread began stay with it.
                context = (await self.runs.store.runs.request_of(last.id)).context
                with suppress(ConflictError):
                    return await submit(last.thread_id, context)
        earlier = [{"role": role, "content": text} for role, text in self.messages[:-1]]
        return await submit(
            f"chat-{token_hex(8)}", {"earlier messages": earlier} if earlier else None
        )

    async def _that_replied(self, messages: Sequence[Said]) -> Run | None:
        """The run whose answer the last of these is."""
        if len(messages) < 2 or messages[-1].role != "assistant":
            return None
        run_ids = await self.runs.store.runs.tagged(
            self.owner, self._tag(messages[:-1]), _LOOKALIKES
        )
        if asked := await self._as_referred_to(messages[:-2]):
            run_ids.append(asked.id)
        for run_id in run_ids:
            run = await self.runs.get(run_id)
            if run.has_ended and reply_of(run).strip() == messages[-1].text:
                return run
        return None

    async def _as_referred_to(self, messages: Sequence[Said]) -> Run | None:
        """The run that the last of these asks about, as it stood then."""
        role, text = messages[-1] if messages else ("", "")
        if role != "assistant" or not (found := _REFERENCE.search(text)):
            return None
        run_id = f"run_{found[1]}"
        with suppress(NotFoundError):
            if await self.runs.owner_of(run_id) == self.owner:
                stored = await self.runs.store.runs.load(run_id)
                entries = stored.entries[: int(found[2])]
                run = await in_thread(lambda: Journal(stored.blank(), entries=entries).run)
                # An answer could be made to end in another run's reference.
                is_as_shown = reply_of(run).split() == text.split()
                return run if is_as_shown and not run.has_ended else None
        raise NotFoundError("The run that the last reply asked about is gone. Begin a new chat.")

    async def _decide(self, asked: Run, text: str) -> bool:
        """Whether the message is taken as a decision, now or when it was first sent."""
        word = found[1].lower() if (found := _YES_OR_NO.fullmatch(text)) else None
        decisions = []
        for request in _shown(asked):
            said: dict[str, Any] = {"decision": "approve" if word == "yes" else "reject"}
            if request.kind == "question" or not word:
                said = {
                    "decision": "answer" if request.kind == "question" else "revise",
                    "value": text,
                }
            decisions.append(Decision(request_id=request.request_id, **said))
        # To send one call back withdraws the others.
        for decision in decisions if word else decisions[:1]:
            with suppress(ConflictError):
                await self.runs.decide(asked.id, decision)
        if word or not decisions:
            return bool(decisions)
        stored, _ = await self.runs.store.runs.decisions(asked.id, [decisions[0].request_id])
        return stored == decisions[:1]
