"""Checks on settings, with errors that remember which keys are at fault."""

from collections.abc import Iterable
from difflib import get_close_matches


class SettingError(ValueError):
    """A value that cannot work. `keys` lets a caller point at the line that set it."""

    def __init__(self, message: str, *keys: str) -> None:
        super().__init__(message)
        self.keys = keys


def suggestion(name: str, known: Iterable[str]) -> str:
    """The sentence that follows "unknown name": the nearest known one, or all of them."""
    by_folded = {option.casefold(): option for option in known}
    if close := get_close_matches(name.casefold(), by_folded, n=1):
        return f'Did you mean "{by_folded[close[0]]}"?'
    return f"Choose from: {', '.join(by_folded.values())}."


def require_choice(settings: object, key: str, known: Iterable[str]) -> None:
    value, options = getattr(settings, key), list(known)
    if value not in options:
        raise SettingError(f'unknown {key} "{value}". {suggestion(value, options)}', key)


def require_at_least(settings: object, minimum: float, *keys: str) -> None:
    """A key that is None is unset, and passes."""
    for key in keys:
        value = getattr(settings, key)
        if value is not None and not value >= minimum:
            raise SettingError(f"{key} is {value}, but must be at least {minimum}.", key)


def require_at_most(settings: object, maximum: int, *keys: str) -> None:
    for key in keys:
        if (getattr(settings, key) or 0) > maximum:
            raise SettingError(f"{key} is {getattr(settings, key)}, but must be at most {maximum}.", key)


def require_positive(settings: object, *keys: str) -> None:
    for key in keys:
        value = getattr(settings, key)
        if value is not None and not value > 0:
            raise SettingError(f"{key} is {value}, but must be above 0.", key)


def require_share(settings: object, key: str, *, allow_zero: bool = False, allow_one: bool = False) -> None:
    value = getattr(settings, key)
    if not (0 < value < 1 or (allow_zero and value == 0) or (allow_one and value == 1)):
        lowest, highest = "at least 0" if allow_zero else "above 0", "at most 1" if allow_one else "below 1"
        raise SettingError(f"{key} is {value}, but must be {lowest} and {highest} (write 15% as 0.15).", key)
