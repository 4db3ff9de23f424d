"""The one exception that users are meant to see."""


class UserError(Exception):
    """Bad input or a refusal. The message is one line naming the cause and what to do; it is shown without a trace."""


class Diverged(UserError):
    """Training met a non-finite number."""
