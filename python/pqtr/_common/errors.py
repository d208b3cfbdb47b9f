"""The error that the core raises for input that it cannot use."""


class InputError(ValueError):
    """Input that cannot be fitted, with the cause in fields as well as in words."""

    kind: str
    """Such as "invalid", "non_finite", "constant", "too_many_coefficients" or "no_signal"."""
    argument: str | None
    """The argument at fault."""
    subject: int | None
    """The position of the subject at fault, from 0, among those in use."""
    cell: tuple[int, ...]
    """The index within that subject, or a table's column; empty if no one cell is at fault."""

    def __init__(
        self,
        message: str,
        *,
        kind: str = "invalid",
        argument: str | None = None,
        subject: int | None = None,
        cell: tuple[int, ...] = (),
        template: str = "",
    ) -> None:
        super().__init__(message)
        self.kind, self.argument, self.subject, self.cell = kind, argument, subject, cell
        self._template = template or message

    def _reword(self, place: str) -> None:
        """Names the place as the user knows it, where the core only counts."""
        self.args = (self._template.replace("{place}", place),)


class TextError(TypeError, ValueError):
    """Text where numbers belong: a wrong type of column, or one wrong value in it."""
