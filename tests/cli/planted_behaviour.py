"""Small libraries that misbehave as processes do, rather than in memory. Each wraps a correct one.

`good` is the corrected twin of them all. Most faults need `copy=True`, so that the rest runs.
"""

import json
import subprocess
import textwrap

from driver import PROGRAM, Run, environment

TEMPLATE = """\
import ctypes, functools, os, signal, subprocess, threading, time
import planted

calls = []

class NotExported:
    def __init__(self, array): self.array = array
    def __dlpack__(self, **options): raise AttributeError("a slip in a refactoring")
    def __dlpack_device__(self): return (1, 0)

def from_dlpack(source, **options):
    array = planted.from_dlpack(source, **options)
    copies, is_first = options.get("copy"), not calls
    calls[:] = [1]
{body}
    return array
"""
BODIES = {
    "good": "pass",
    "kills_itself": "if copies: os.kill(os.getpid(), signal.SIGKILL)",
    "stops_itself": "if copies: os.kill(os.getpid(), signal.SIGSTOP)",
    "closes_descriptors": "if copies: os.closerange(3, 256)",
    "dies_behind_a_child": """
        if copies:
            if os.fork() == 0:
                time.sleep(600)
            os._exit(7)""",
    "prints_for_ever": "while copies: os.write(2, b'retrying\\n' * 100000)",
    "polls_for_ever": "while copies: time.sleep(0.01)",
    "waits_for_a_lock": "if copies: threading.Event().wait()",
    "every_call_sleeps": "time.sleep(10)",
    "first_call_sleeps": "if is_first: time.sleep(2.5)",
    "first_call_computes": """
        until = time.process_time() + 1.7
        while is_first and time.process_time() < until: pass""",
    "first_call_waits_for_a_compiler": "if is_first: subprocess.run(['sleep', '2.5'], check=True)",
    "crashes_in_one_call_of_five": "if copies and os.urandom(1)[0] < 51: ctypes.string_at(8)",
    # The count is in a file, since each process starts anew.
    "crashes_in_the_60th_process": """
        if is_first:
            with open("processes", "ab") as count:
                count.write(b".")
                if count.tell() == 60: ctypes.string_at(8)""",
    "refuses_copies": "if copies: raise BufferError('it makes no copies')",
    "refuses_all_but_one_shape": """
        import numpy
        if numpy.from_dlpack(array).shape != (2, 3): raise RuntimeError('broken build')""",
    "cannot_export": "return NotExported(array)",
    "only_consumes": "return [array]",
}
QUICK = ("--sanitizer", "none", "--jobs", 1, "--seed", 1)


def plant(folder, *names):
    for name in names:
        body = textwrap.indent(textwrap.dedent(BODIES[name]).strip(), "    ")
        (folder / f"{name}.py").write_text(TEMPLATE.format(body=body))


def reproducer(folder, library, *comments, options="copy=yes", name="kept.tsn"):
    plant(folder, library)
    steps = ["t0 = create native shape=4", f"t1 = share t0 to={library} {options}", "end", ""]
    lines = [*comments, "tensorsan 1", f"with {library}", "sanitizer none", *steps]
    (folder / name).write_text("\n".join(lines))
    return name


def start(folder, *arguments, variables=None, **options):
    """Like driver.tensorsan, with more of the process left to the test."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    command = [PROGRAM, *map(str, arguments)]
    variables = {**environment(), **(variables or {})}
    return subprocess.Popen(command, cwd=folder, env=variables, text=True, **options)


def finish(folder, process):
    stdout, stderr = process.communicate(timeout=900)
    return Run(process.returncode, stdout, stderr, folder / "tensorsan-out")


def run(folder, *arguments, **options):
    return finish(folder, start(folder, *arguments, **options))


def gate(folder, *arguments, **options):
    return run(folder, "gate", *QUICK, "--programs", 32, *arguments, **options)


def gaps_of(done):
    return [(gap["kind"], gap["subject"]) for gap in done.report["verdict"]["gaps"]]


def assert_every_form_says(done, status, *phrases):
    """The exit status, the terminal and each file agree, and all of them hold `phrases`."""
    verdict = done.report["verdict"]
    assert (done.status, verdict["exit_status"]) == (status, status), done.stdout + done.stderr
    forms = {name: (done.out / name).read_text() for name in FORMS} | {"terminal": done.stdout}
    for name, content in forms.items():
        assert [said for said in (verdict["text"], *phrases) if said not in content] == [], name
    (invocation,) = json.loads(forms["report.sarif"])["runs"][0]["invocations"]
    assert invocation["executionSuccessful"] == (verdict["gaps"] == [])
    assert f'errors="{len(verdict["gaps"])}"' in forms["junit.xml"]


FORMS = ("report.json", "junit.xml", "report.sarif", "summary.md", "report.html")
