"""How large an experiment may be, so that a mistake is refused at once and does not exhaust the machine."""

from dataclasses import dataclass

from benchmark.errors import InputError

MAX_BYTES = 2**20
MAX_DEPTH = 20
MAX_NODES = 200_000
MAX_CHARACTERS = 10_000_000
MAX_FILES = 10
MAX_RUNS = 100_000
MAX_NAME = 1000


@dataclass
class Allowance:
    """What is left for an experiment, which the files that it extends draw on too."""

    bytes: int = MAX_BYTES
    nodes: int = MAX_NODES
    characters: int = MAX_CHARACTERS

    def take(self, place: str, depth: int, characters: int = 0) -> None:
        """Count one value."""
        self.nodes -= 1
        self.characters -= characters
        if depth > MAX_DEPTH:
            raise too_deep(place)
        if self.nodes < 0 or self.characters < 0:
            limit = f"{MAX_NODES:,} values" if self.nodes < 0 else f"{MAX_CHARACTERS:,} characters"
            raise InputError(f"{place}: more than {limit} once aliases are expanded. Use a grid instead.")


def too_deep(place: str) -> InputError:
    return InputError(f"{place}: nested more than {MAX_DEPTH} levels deep, or an alias holds itself. Flatten it.")
