"""Paces attempts: to ``requests_per_minute``, and to whatever rate a service's 429s reveal."""

import anyio


class Throttle:
    def __init__(self, concurrency: int, requests_per_minute: float | None) -> None:
        self._gap = 0.0 if requests_per_minute is None else 60 / requests_per_minute
        self._next = -float("inf")
        self.engaged = requests_per_minute is not None  # if not, `admit` need not be awaited

    async def admit(self) -> None:
        """Wait for this attempt's turn."""
        turn = max(self._next, anyio.current_time())
        self._next = turn + self._gap
        await anyio.sleep_until(turn)
