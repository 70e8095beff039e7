"""Conversations, as `role` and `content` or as ShareGPT's `from` and `value`."""

import json
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

from benchmark.errors import InputError

SYSTEM, USER, ASSISTANT = "system", "user", "assistant"
_ROLES = {
    **dict.fromkeys((SYSTEM, "developer"), SYSTEM),
    **dict.fromkeys((USER, "human"), USER),
    **dict.fromkeys((ASSISTANT, "gpt", "chatgpt", "bard", "bing", "model", "bot"), ASSISTANT),
}
_KEYS = (("role", "content"), ("from", "value"))
_EXAMPLE = '[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]'
_SHOWN = 80  # characters of a bad value


class Message(NamedTuple):
    role: str
    content: str


class Conversation(str):
    """All that comes before an answer. Its text is the transcript that a model with no chat template reads."""

    messages: tuple[Message, ...]

    def __new__(cls, messages: Sequence[Message]) -> Self:
        lines = (f"{role.capitalize()}: {content}\n" for role, content in messages)
        conversation = super().__new__(cls, f"{''.join(lines)}Assistant:")
        conversation.messages = tuple(messages)
        return conversation

    def __getnewargs__(self) -> tuple[Any, ...]:
        return (self.messages,)

    def after(self, earlier: Sequence[Message]) -> "Conversation":
        """With more turns before its own, and after its system prompt."""
        system = self._system_prompt
        return Conversation(
            [*system, *(each for each in earlier if each.role != SYSTEM), *self.messages[len(system) :]]
        )

    def shortened(self, fits: Callable[[str], bool]) -> "Conversation":
        """Without as many of its oldest exchanges as it takes. The system prompt and the last question always stay."""
        messages, system = self.messages, self._system_prompt
        starts = [at for at in range(len(system) + 1, len(messages)) if messages[at].role == USER]
        if not starts or fits(self):
            return self

        def from_message(start: int) -> Conversation:
            return Conversation([*system, *messages[start:]])

        return from_message(
            starts[bisect_left(starts, True, hi=len(starts) - 1, key=lambda at: fits(from_message(at)))]
        )

    @property
    def _system_prompt(self) -> tuple[Message, ...]:
        return self.messages[: self.messages[0].role == SYSTEM]


def read_messages(cell: str, column: str) -> list[Message]:
    """From JSON. The caller adds the place to an error."""
    try:
        items = json.loads(cell)
    except (ValueError, RecursionError):
        items = None
    # The hub stores some as a list for each key.
    if isinstance(items, dict) and all(isinstance(each, list) for each in items.values()):
        is_even = len(set(map(len, items.values()))) == 1
        items = is_even and [dict(zip(items, each, strict=True)) for each in zip(*items.values(), strict=True)]
    if not isinstance(items, list) or not items:
        raise InputError(
            f'"{column}" must hold a list of messages, such as {_EXAMPLE}, not {cell[:_SHOWN].strip() or "nothing"}. '
            "Correct the row."
        )
    messages = [_message(item, f'message {number} of "{column}"') for number, item in enumerate(items, 1)]
    return [each for each in messages if each.content.strip() or each.role != SYSTEM]


def _message(item: object, which: str) -> Message:
    given = {key.lower(): value for key, value in item.items()} if isinstance(item, dict) else {}
    if not (keys := next((keys for keys in _KEYS if given.get(keys[0]) is not None), None)):
        raise InputError(f'{which} needs the keys "role" and "content", or "from" and "value". Correct the row.')
    typed, content = str(given[keys[0]]), given.get(keys[1])
    if not (role := _ROLES.get(typed.strip().lower())):
        raise InputError(
            f'{which} is from "{typed[:_SHOWN]}", and only system, user (or human) and assistant (or gpt) can be read. '
            "Rename the role, or remove the row."
        )
    if not isinstance(content, str) or not (content.strip() or role == SYSTEM):
        raise InputError(f'{which} has no plain text in "{keys[1]}". Write it as one string, or remove the row.')
    return Message(role, content)


def exchanges(messages: Sequence[Message]) -> list[tuple[Conversation, str]]:
    """Each answer, with all before it. What the assistant says before the user has spoken is only context."""
    first = next((at for at, message in enumerate(messages) if message.role == USER), len(messages))
    answers = (at for at in range(first, len(messages)) if messages[at].role == ASSISTANT)
    return [(Conversation(messages[:at]), messages[at].content) for at in answers]


def prompts(cell: str, column: str) -> list[Conversation]:
    """What each answer follows, the last of which is scored. A row with no answer, as in a test file, is one prompt."""
    messages = read_messages(cell, column)
    return [prompt for prompt, _ in exchanges(messages)] or [Conversation(messages)]
