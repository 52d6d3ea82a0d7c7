"""Exponential backoff."""

_MAX_EXPONENT = 64  # Prevents float overflow when `retry_index` grows without bound.


def compute_backoff_seconds(
    retry_index: int, initial_seconds: float, max_seconds: float, growth_factor: float = 2.0
) -> float:
    """Return `initial_seconds * growth_factor ** retry_index`, capped at `max_seconds`. Adds no jitter."""
    return min(initial_seconds * growth_factor ** min(retry_index, _MAX_EXPONENT), max_seconds)
