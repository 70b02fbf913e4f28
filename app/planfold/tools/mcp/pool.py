"""The sessions of one MCP server: one for each owner, so that none sees another's state."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from planfold.tools.mcp.config import ServerConfig
from planfold.tools.mcp.session import Session, Unreachable

ROOM_SECONDS = 30.0


@dataclass(eq=False)
class Seat:
    """An owner's place in the pool. It outlasts a session that dies or hangs."""

    name: str
    config: ServerConfig
    session: Session
    holders: int = 0
    idle_end: asyncio.TimerHandle | None = None
    is_closed: bool = False

    def live_session(self) -> Session:
        if self.is_closed:
            raise Unreachable("the connection was closed")
        if not self.session.usable:
            self.session = Session(self.name, self.config, after=self.session)
        return self.session


class Pool:
    def __init__(self, name: str, config: ServerConfig) -> None:
        self._name, self._config = name, config
        # The least recently used comes first.
        self._seats: dict[str | None, Seat] = {}
        # The session that listed the tools holds nobody's state, so the first owner gets it.
        self._spare: Seat | None = None
        self._leaving: list[Session] = []
        self._released = asyncio.Event()
        self._is_closed = False

    def for_listing(self) -> Session:
        self._spare = self._spare or self._new_seat()
        return self._spare.live_session()

    @asynccontextmanager
    async def seat(self, owner: str | None) -> AsyncIterator[Seat]:
        """Raises `Unreachable`."""
        owner = None if self._config.shared else owner
        await self._make_room(owner)
        if not (seat := self._seats.pop(owner, None)):
            seat, self._spare = self._spare or self._new_seat(), None
        self._seats[owner] = seat
        seat.holders += 1
        if seat.idle_end:
            seat.idle_end.cancel()
        try:
            yield seat
        finally:
            seat.holders -= 1
            if not seat.holders and owner is not None:
                later = asyncio.get_running_loop().call_later
                seat.idle_end = later(self._config.idle_seconds, self._end, owner)
            self._released.set()

    async def close(self) -> None:
        self._is_closed = True
        self._released.set()
        for seat in filter(None, [self._spare, *self._seats.values()]):
            self._vacate(seat)
        self._seats.clear()
        await asyncio.gather(*(session.task for session in self._leaving))

    def _new_seat(self) -> Seat:
        # One that was ended to make room must be gone first, or a burst would pass the bound.
        last = self._leaving[-1] if self._leaving else None
        return Seat(self._name, self._config, Session(self._name, self._config, after=last))

    async def _make_room(self, owner: str | None) -> None:
        most = self._config.max_sessions
        with suppress(TimeoutError):
            async with asyncio.timeout(ROOM_SECONDS):
                while not self._is_closed:
                    if owner in self._seats or len(self._seats) < most:
                        return None
                    if idle := [other for other, seat in self._seats.items() if not seat.holders]:
                        return self._end(idle[0])
                    self._released.clear()
                    await self._released.wait()
        busy = f"its {most} sessions are all in use; raise its maxSessions"
        raise Unreachable("the connection was closed" if self._is_closed else busy)

    def _end(self, owner: str | None) -> None:
        if seat := self._seats.pop(owner, None):
            self._vacate(seat)

    def _vacate(self, seat: Seat) -> None:
        seat.is_closed = True
        if seat.idle_end:
            seat.idle_end.cancel()
        seat.session.stop()
        self._leaving = [*(one for one in self._leaving if not one.task.done()), seat.session]
