"""Times `init` on files of 1 GB, and on a spreadsheet past its limit. It needs 1 GB of temporary space.

python scripts/large_init.py
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SIZE = 10**9
MOST_SECONDS, MOST_MEGABYTES = 10, 500


def _sentence(number: int) -> str:
    return f"the parcel with the number {number} came late, and its box was open"


def _chat(number: int) -> str:
    turns = [{"role": role, "content": _sentence(number)} for role in ("user", "assistant") * 3]
    return json.dumps({"messages": turns}) + "\n"


FILES: dict[str, tuple[str, Callable[[int], str]]] = {
    "short.csv": ("text,label\n", lambda n: f'"{_sentence(n)}",{n % 5}\n'),
    "long.csv": ("text,summary\n", lambda n: f'"{_sentence(n) * 100}","{_sentence(n)}"\n'),
    "short.jsonl": ("", lambda n: json.dumps({"id": n, "text": _sentence(n), "label": n % 5}) + "\n"),
    "chat.jsonl": ("", _chat),
    "tags.conll": ("", lambda n: "Ann B-PER\n" + "".join(f"{word} O\n" for word in _sentence(n).split()) + "\n"),
}


def measure(path: Path, exit_code: int) -> bool:
    start = time.monotonic()
    process = subprocess.Popen(
        [sys.executable, "-m", "benchmark", "init", path.name, "--to", f"{path.name}.yaml"],
        cwd=path.parent,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    seconds, cpu = time.monotonic() - start, usage.ru_utime + usage.ru_stime
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    is_met = os.waitstatus_to_exitcode(status) == exit_code and cpu < MOST_SECONDS and megabytes < MOST_MEGABYTES
    print(f"{path.name:<12}{seconds:6.1f} s{cpu:6.1f} s of CPU{megabytes:6.0f} MB{'' if is_met else '  MISSED'}")
    path.unlink()
    return is_met


def main() -> None:
    met = []
    with tempfile.TemporaryDirectory() as folder:
        for name, (header, row) in FILES.items():
            block = "".join(map(row, range(10_000_000 // len(row(0)))))
            with (path := Path(folder, name)).open("w") as file:
                file.writelines([header, *[block] * (SIZE // len(block) + 1)])
            met.append(measure(path, 0))
        with zipfile.ZipFile(path := Path(folder, "large.xlsx"), "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("xl/worksheets/sheet1.xml", bytes(60_000_000))
        met.append(measure(path, 2))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
