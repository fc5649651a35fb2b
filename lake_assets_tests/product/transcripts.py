"""Runs a `console` block of the manual in the current folder, and checks what it shows."""

import shlex
import subprocess

from click.testing import CliRunner

from lake_assets.cli import main


def follow_transcript(transcript):
    """A `lake` command must exit with 0, or 1 if it shows a hold, unless `echo $?` comes next."""
    steps = [step.strip().splitlines() for step in f"\n{transcript}".split("\n$ ")[1:]]
    for (command, *shown), following in zip(steps, [*steps[1:], [""]], strict=True):
        program, *arguments = shlex.split(command)
        if program != "lake":
            subprocess.run(command, shell=True, check=True)
            continue
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        holds = any("held" in line for line in shown)
        code = int(following[1]) if following[0] == "echo $?" else holds
        assert result.exit_code == code, result.output
        printed = result.output.splitlines()
        assert [line for line in printed if line in shown] == shown, result.output
        if arguments[0] == "query":
            assert printed[1:] == shown
