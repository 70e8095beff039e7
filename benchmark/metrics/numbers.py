"""Numbers written as text. Imports nothing, so that targets can be checked before any training."""


def as_number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    # The bound turns away nan, inf, and runs of digits so long that their squares would overflow.
    return number if abs(number) < 1e150 else None
