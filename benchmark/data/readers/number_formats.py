"""A spreadsheet's value as its number format shows it, in English. openpyxl gives the format but does not apply it."""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal

_LITERAL = r'"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|\[\$(?P<currency>[^\]-]*)[^\]]*\]|[_*].|\[[^\]]*\]'
_SECTION = re.compile(r'(?:"[^"]*"|\\.|[^;])+')
_NUMBER_PART = re.compile(rf"(?P<code>general|@|[0#?][0#?,]*(?:\.[0#?]*)?,*(?:e[+-]0+)?|\.[0#?]+|%)|{_LITERAL}", re.I)
_DATE_PART = re.compile(rf"(?P<code>y+|m+|d+|h+|s+(?:\.0+)?|am/pm)|{_LITERAL}", re.I)
_BY_LOCALE = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}
"""Excel's two usual dates, which look different on each computer."""
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)


def as_shown(value: object, code: str) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(Decimal(f"{value:.15g}"), code)  # Excel keeps 15 digits
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}" + f":{seconds:02}" * ("s" in code.lower())
    if isinstance(value, time):
        value = datetime.combine(date(1900, 1, 1), value)
    if isinstance(value, datetime) and code.lower() != "general":
        return _moment(value, _BY_LOCALE.get(code, code).partition(";")[0])
    return str(value)


def _literal(part: re.Match[str]) -> str:
    """Colours and padding are no text."""
    return part["quoted"] or part["escaped"] or part["currency"] or ""


def _number(value: Decimal, code: str) -> str:
    """Fractions, conditions and digits in groups, as of a telephone number, give the plain number."""
    sections = _SECTION.findall(code) or ["General"]
    chosen = 1 if value < 0 and len(sections) > 1 else 2 if value == 0 and len(sections) > 2 else 0
    codes = [part["code"] for part in _NUMBER_PART.finditer(sections[chosen]) if part["code"]]
    if len(codes) - codes.count("%") > 1 or re.search(r"\[[<>=]", code):
        return f"{value:f}"
    size = abs(value).scaleb(2 * codes.count("%"))

    def shown(part: re.Match[str]) -> str:
        return _literal(part) if not part["code"] else "%" if part["code"] == "%" else _digits(size, part["code"])

    text = _NUMBER_PART.sub(shown, sections[chosen]).strip()
    return "-" * (value < 0 and not chosen and bool(re.search("[1-9]", text))) + text


def _digits(size: Decimal, code: str) -> str:
    if code.lower() in ("general", "@"):
        return f"{size:f}"
    pattern, has_exponent, exponent = code.upper().partition("E")
    whole, _, fraction = pattern.rstrip(",").partition(".")
    if has_exponent:
        mantissa, power = f"{float(size):.{len(fraction)}E}".split("E")
        return f"{mantissa}E{int(power):+0{len(exponent)}}"
    thousands = len(pattern) - len(pattern.rstrip(","))
    rounded = size.scaleb(-3 * thousands).quantize(Decimal(1).scaleb(-len(fraction)), context=_ROUNDING)
    before, _, after = format(rounded, ",f" if "," in whole else "f").partition(".")
    after = after.rstrip("0").ljust(fraction.count("0"), "0")
    return before.lstrip("0").zfill(whole.count("0")) + "." * bool(after) + after


def _moment(value: datetime, code: str) -> str:
    parts = [part for part in _DATE_PART.finditer(code) if part["code"]]
    letters = ["", *(part["code"][0].lower() for part in parts), ""]
    # An m is the minute after an hour or before a second, and otherwise the month.
    minutes = {part.start() for at, part in enumerate(parts) if letters[at] == "h" or letters[at + 2] == "s"}
    hour = (value.hour % 12 or 12) if "a" in letters else value.hour

    def shown(part: re.Match[str]) -> str:
        if not part["code"]:
            return _literal(part)
        field, _, fraction = part["code"].lower().partition(".")
        letter, length = field[0], len(field)
        if letter == "a":
            return "AM" if value.hour < 12 else "PM"
        if letter == "y":
            return f"{value.year:04}"[-2 if length <= 2 else 0 :]
        if letter in "md" and length > 2:
            return value.strftime("%B" if letter == "m" else "%A")[: 3 if length == 3 else None]
        month_or_minute = value.minute if part.start() in minutes else value.month
        number = {"m": month_or_minute, "d": value.day, "h": hour, "s": value.second}[letter]
        return f"{number:0{length}}" + f".{value.microsecond:06}"[: len(fraction) + 1] * bool(fraction)

    return _DATE_PART.sub(shown, code).strip()
