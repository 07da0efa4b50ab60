"""Does what a page says, as its reader would."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.docs.output import match
from tests.support.programs import ROOT, until

COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)
TYPED = re.compile(r"(?<=^\(Pdb\) )(.*\n)", re.MULTILINE)
INTERPRETER = """
import contextlib, io, json, sys
for _request in sys.stdin:
    with contextlib.redirect_stdout(io.StringIO()) as _printed:
        exec(compile(*json.loads(_request), "exec"))
    print("\\0" + json.dumps(_printed.getvalue()), flush=True)
"""


class Reader(ExitStack):
    def __init__(self, logs):
        super().__init__()
        self.logs = logs
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.env = os.environ | {"PATH": path, "CLONE": str(ROOT), "PYTHONUNBUFFERED": "1"}
        self.real_ids = {}
        self.interpreter = None
        self.printed = None  # by the block before, if that was Python

    def follow(self, block):
        printed, self.printed = self.printed, None
        if block.language == "python":
            compile(block.text, block.place, "exec")
        if block.mark == "not run":
            return
        if block.file_name:
            self.save(block)
        elif block.language == "python" and (block.mark == "run" or re.match("(from|import) ", block.text)):
            self.printed = self.execute(block)
        elif block.language == "text":
            assert printed is not None, f"{block.place} follows no Python that was run"
            self.expect(block, block.text, lambda: printed)
        elif block.mark == "terminal":
            self.watch(block)
        elif block.language == "console":
            self.type(block)
        elif block.language == "sh":
            subprocess.run(["bash", "-n"], input=block.text, text=True, check=True)
        else:
            assert not COMMAND.match(block.text), f"{block.place} has commands, so mark it as console"

    def save(self, block):
        path, text = Path(block.file_name), block.text
        if block.language == "diff":
            lines = text.splitlines(keepends=True)
            old, new = ("".join(line[1:] or line for line in lines if line[0] != sign) for sign in "+-")
            assert path.read_text().count(old) == 1, f"{block.place} does not fit {path}"
            text = path.read_text().replace(old, new)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755 if text.startswith("#!") else 0o644)

    def execute(self, block):
        self.interpreter = self.interpreter or self.start(
            [sys.executable, "-c", INTERPRETER],
            env=self.env | {"MAPREDUCE_CLUSTER": "inline"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        print(json.dumps([block.text, block.place]), file=self.interpreter.stdin, flush=True)
        reply = next((line for line in self.interpreter.stdout if "\0" in line), None)
        assert reply, f"{block.place} raised an exception"
        return json.loads(reply.partition("\0")[2])

    def type(self, block):
        before, *rest = COMMAND.split(block.text)
        assert not before, f"{block.place} begins with no command"
        failed = False
        for command, shown in zip(rest[::2], rest[1::2], strict=True):

            def run(command=command, typed="".join(TYPED.findall(shown))):  # noqa: B008
                nonlocal failed
                shell = self.shell(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
                printed, _ = shell.communicate(typed)
                failed |= shell.returncode != 0
                assert not failed or block.mark in ("fails", "eventually"), f"{block.place}: {printed}"
                return printed

            self.expect(block, TYPED.sub("", shown), run, patient=block.mark == "eventually")
        assert failed or block.mark != "fails", f"{block.place} did not fail"

    def watch(self, block):
        log, shown = self.logs / block.argument, block.text
        if command := COMMAND.match(shown):
            with log.open("w") as stream:
                self.shell(command[1], stdin=subprocess.DEVNULL, stdout=stream)
            shown = shown[command.end() :]
        # A node logs whatever else happens meanwhile.
        self.expect(block, "...\n" + shown.replace("\n", "\n...\n"), log.read_text, patient=True)

    def expect(self, block, shown, output, patient=False):
        printed = ids = None

        def agrees():
            nonlocal printed, ids
            printed = output()
            ids = match(shown, printed)
            return ids is not None or not patient

        with suppress(AssertionError if patient else ()):
            until(agrees)
        assert ids is not None, f"{block.place} shows\n{shown}\nbut this was printed:\n{printed}"
        self.real_ids |= ids

    def shell(self, command, **streams):
        command = re.sub(r"\w+", lambda word: self.real_ids.get(word[0], word[0]), command)
        return self.start(["bash", "-c", command], env=self.env, stderr=subprocess.STDOUT, **streams)

    def start(self, arguments, **options):
        process = self.enter_context(
            subprocess.Popen(arguments, text=True, start_new_session=True, **options)
        )
        self.callback(lambda: process.poll() is None and os.killpg(process.pid, signal.SIGKILL))
        return process
