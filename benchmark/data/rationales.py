"""Reasoning that is written before an answer."""

import re

_BEFORE_ANSWER = re.compile(r"\banswer(?: is\b:?|:)", re.IGNORECASE)


def with_rationale(rationale: str, answer: str) -> str:
    return f"{rationale.strip()} The answer is {answer}."


def final_answer(output: str) -> str:
    """What follows the last "answer is" or "answer:", without its full stop. An output with neither is all answer."""
    *before, answer = _BEFORE_ANSWER.split(output)
    return answer.strip().removesuffix(".") if before else output
