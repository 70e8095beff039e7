import subprocess
import sys

RUN = """
import os, sys
from benchmark.steps.script import process, watchdog
ended = process.run_command(["sh", "-c", sys.argv[1]], ".", os.environ | {watchdog.OUT: sys.argv[2]}, 60)
sys.stdout.buffer.write(ended.output)
"""


def output_and_log(script, folder):
    done = subprocess.run([sys.executable, "-c", RUN, script, folder], capture_output=True, text=True, check=True)
    return done.stdout, done.stderr


def test_an_error_ends_the_log_also_if_the_worker_was_slow_to_read(tmp_path):
    script = "kill -STOP $PPID; echo loading; echo bad batch >&2; kill -CONT $PPID; exit 1"
    assert output_and_log(script, tmp_path) == ("loading\n", "loading\nbad batch\n")


def test_much_on_standard_error_reaches_the_log_and_not_the_output(tmp_path):
    output, log = output_and_log("yes w | head -n 200000 >&2; echo done", tmp_path)
    assert (output, log.count("w\n"), log.count("done\n")) == ("done\n", 200_000, 1)
