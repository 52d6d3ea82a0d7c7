"""The interface of the components that the engine ticks."""

from typing import Protocol


class EngineComponent(Protocol):
    def tick(self, now: float) -> None:
        """Start due work as background tasks. Runs on the event loop 5 times a second, and must not block."""

    async def close(self) -> None:
        """Cancel the background tasks, and wait for them."""
