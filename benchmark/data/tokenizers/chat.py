"""A chat model's tokenizer, which puts each input and target through the model's own template."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count, takewhile
from typing import Any

import numpy as np

from benchmark.data.conversations import ASSISTANT, SYSTEM, USER, Conversation, Message
from benchmark.data.tokenizers.huggingface import HuggingFaceTokenizer
from benchmark.errors import InputError, first_line
from lightning_modules.config.huggingface import ABSENT, SpecialTokens
from lightning_modules.vocabulary import EOS, UNKNOWN

WITHOUT_TEMPLATE = "set model.chat_template: false"
# They end differently, so that what follows all of them is the template's alone.
_QUESTIONS = ("a", "Why?", "1", "b ", "c\n", "é)", "d.")
_PLAINEST = [Message(USER, _QUESTIONS[0])]
_ANSWER, _INSTRUCTION = "Perhaps", "Be brief"
_PRIVATE_USE = 0xE000


class ChatTemplate:
    """All ids here are the tokenizer's own."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        added = tokenizer.added_tokens_decoder
        self._special = {token.content: number for number, token in added.items() if token.special}
        names = "|".join(map(re.escape, sorted(self._special, key=len, reverse=True)))
        self._names = re.compile(f"({names or '(?!)'})")
        self._takes_system = True
        try:
            probe = self._text([Message(SYSTEM, _INSTRUCTION), *_PLAINEST])
        except InputError:
            probe = ""
        self._takes_system = _INSTRUCTION in probe

    def framing(self, plain: SpecialTokens) -> SpecialTokens:
        """The end of a turn is the end token. What asks for the answer stands after an input, so no cut removes it."""
        prompts = [self.prompt([Message(USER, question)]) for question in _QUESTIONS]
        shared = takewhile(lambda ids: len(set(ids)) == 1, zip(*map(reversed, prompts), strict=False))
        after = tuple(ids[0] for ids in shared)[::-1]
        before = plain.before if tuple(prompts[0][: len(plain.before)]) == plain.before else ()
        _, answer = self.exchange(_PLAINEST, _ANSWER)
        ending = takewhile(lambda at: _ANSWER in self._tokenizer.decode(answer[:at]), reversed(range(len(answer))))
        end = next((answer[at] for at in sorted(ending) if answer[at] in self._special.values()), plain.end)
        pad, unknown = (ABSENT if each == end else each for each in plain.special[::2])
        return replace(plain, special=(pad, end, unknown), before=before, after=after, is_chat=True)

    def prompt(self, messages: Sequence[Message]) -> list[int]:
        messages, mark = self._escaped(messages)
        return self._ids(self._text(messages), mark)

    def exchange(self, messages: Sequence[Message], answer: str) -> tuple[list[int], list[int]]:
        """The prompt, and all that the template writes after it for that answer."""
        escaped, mark = self._escaped([*messages, Message(ASSISTANT, answer)])
        asked, answered = self._text(escaped[:-1]), self._text(escaped, asks=False)
        if not answered.startswith(asked):
            if list(messages) == _PLAINEST:
                raise InputError(f"the chat template does not put an answer after its prompt, so {WITHOUT_TEMPLATE}.")
            # Some write the system prompt only into a last message of the user. A model must learn what it is asked.
            return self._ids(asked, mark), self.exchange(_PLAINEST, answer)[1]
        prompt, whole = self._ids(asked, mark), self._ids(answered, mark)
        if whole[: len(prompt)] == prompt:
            return prompt, whole[len(prompt) :]
        # White space at the answer's start has joined the prompt's last token, which a model could never write.
        return prompt, self._ids(answered[len(asked) :], mark)

    def _escaped(self, messages: Sequence[Message]) -> tuple[Sequence[Message], str]:
        """A mark breaks up each name of a special token, so that no message can end its turn or open another."""
        if not any(self._names.search(content) for _, content in messages):
            return messages, ""
        marks = map(chr, count(_PRIVATE_USE))
        mark = next(mark for mark in marks if not any(mark in content for _, content in messages))
        broken = [self._names.sub(lambda name: mark.join(name[0]), content) for _, content in messages]
        return [Message(role, content) for (role, _), content in zip(messages, broken, strict=True)], mark

    def _ids(self, text: str, mark: str) -> list[int]:
        def encoded(part: str, spells_out: bool) -> list[int]:
            options = {"add_special_tokens": False, "split_special_tokens": spells_out, "verbose": False}
            return self._tokenizer(part, **options)["input_ids"]

        if not mark:
            return encoded(text, False)
        return [
            token
            for part in self._names.split(text)
            for token in ([self._special[part]] if part in self._special else encoded(part.replace(mark, ""), True))
        ]

    def _text(self, messages: Sequence[Message], asks: bool = True) -> str:
        if not self._takes_system:
            messages = _without_system(messages)
        try:
            return self._tokenizer.apply_chat_template(
                [each._asdict() for each in messages],
                tokenize=False,
                add_generation_prompt=asks,
                enable_thinking=False,  # or a model such as Qwen3 would have an empty thought in each answer
            )
        except Exception as error:  # a template is a program, and raises what it likes
            raise InputError(
                f"the model's chat template refuses the conversation ({first_line(error)}). "
                f"Correct the row, or {WITHOUT_TEMPLATE}."
            ) from None


def _without_system(messages: Sequence[Message]) -> list[Message]:
    """Each instruction opens the user's next message."""
    kept, waiting = [], list[str]()
    for role, content in messages:
        if role == SYSTEM:
            waiting.append(content)
        elif role == USER:
            kept.append(Message(USER, "\n\n".join([*waiting, content])))
            waiting = []
        else:
            kept += [*(Message(USER, each) for each in waiting), Message(role, content)]
            waiting = []
    return [*kept, *(Message(USER, each) for each in waiting)]


class ChatTokenizer(HuggingFaceTokenizer):
    """An input is a conversation, or else one message of the user. `encode` still reads plain text, for corpora."""

    def __init__(self, theirs: Any, framing: SpecialTokens) -> None:
        super().__init__(theirs, framing)
        self._template, self._framing = ChatTemplate(theirs), framing

    def encode_pairs(self, inputs: Sequence[str], targets: Sequence[str]) -> list[tuple[list[int], list[int]]]:
        with self._lock:
            return [self._pair(input, target) for input, target in zip(inputs, targets, strict=True)]

    def encode_labels(self, labels: Sequence[str]) -> list[list[int]]:
        return [ids for _, ids in self.encode_pairs([_QUESTIONS[0]] * len(labels), labels)]

    def input_length(self, text: str) -> int:
        return len(self.encode_pairs([text], [""])[0][0])

    def as_read(self, input: Iterable[int], target: Iterable[int]) -> tuple[str, str]:
        """With the template's own tokens, for a person."""
        framing, ids = self._framing, self._their_ids
        asked = [*framing.before, *ids[list(input)].tolist(), *framing.after]
        return self.theirs.decode(asked), self.theirs.decode(ids[[*target, EOS]].tolist())

    def _pair(self, input: str, target: str) -> tuple[list[int], list[int]]:
        framing, template = self._framing, self._template
        messages = input.messages if isinstance(input, Conversation) else [Message(USER, input)]
        prompt, answer = template.exchange(messages, target) if target else (template.prompt(messages), [])
        start, stop = len(framing.before), len(prompt) - len(framing.after)
        if (*prompt[:start], *prompt[stop:]) != (*framing.before, *framing.after):
            raise InputError(
                "the model's chat template does not ask for this answer as it does after a user's message. "
                f"Put one before it, or {WITHOUT_TEMPLATE}."
            )
        if framing.end in answer:
            answer = answer[: len(answer) - 1 - answer[::-1].index(framing.end)]
        written = self._our_ids[answer]
        return self._our_ids[prompt[start:stop]].tolist(), np.where(written <= EOS, UNKNOWN, written).tolist()
