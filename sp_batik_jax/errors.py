"""The one exception that users are meant to see, and the checks that many modules share."""

MAX_SEED = 2**32 - 1


class UserError(Exception):
    """Bad input or a refusal. The message is one line naming the cause and what to do; it is shown without a trace."""


class Diverged(UserError):
    """Training met a non-finite number, or its samples stayed flat or collapsed."""


def require_range(what: str, value: float | int, low: int, high: int) -> None:
    """Refuses a number outside these limits, or NaN. `what` names it for the user."""
    if not low <= value <= high:
        raise UserError(f"The {what} can't be {value}; give a number from {low:,} to {high:,}.")
