"""The catalogue of real bugs, and the command that prints its table."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from catalogue import known_bugs, load_bug, load_bugs
from driver import BUILD, ROOT, environment, write_program

FOLDERS = sorted(path.parent for path in ROOT.glob("repro/*/bug.toml"))
TWIN = """import os
os.environ["PLANTED_FAULT"] = {fault!r}
import planted
from tensorsan import Adapter
class Twin(Adapter):
    name = "twin"
    def from_dlpack(self, source, copy):
        return planted.from_dlpack(source, copy=copy)
"""


def table(folder, *arguments):
    places = ["--build", BUILD, "--environments", BUILD.parent / "versions", "--out", folder]
    command = [sys.executable, ROOT / "repro/table.py", *places, *arguments]
    return subprocess.run(command, env=environment(), capture_output=True, text=True)


def rows(done):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in done.stdout.splitlines()][
        2:
    ]


@pytest.fixture
def sample(tmp_path):
    """A catalogue whose one bug is the stored sample of format 1."""
    folder = tmp_path / "catalogue/sample"
    folder.mkdir(parents=True)
    shutil.copy(ROOT / "tests/formats/bug-1.toml", folder / "bug.toml")
    (folder / "faulty.py").write_text(TWIN.format(fault="import_never_deletes"))
    (folder / "corrected.py").write_text(TWIN.format(fault=""))
    write_program(folder, "with faulty.py", "t0 = create native", "t1 = share t0 to=twin")
    return folder


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_the_files_of_a_folder_describe_one_bug(folder):
    bug = load_bug(folder)
    # tensorsan writes a reproducer's signature on its second line.
    recorded = (folder / "program.tsn").read_text().splitlines()[1]
    assert re.search(bug.signature, recorded), "a search would not credit the stored program"
    if bug.link:
        assert bug.link in (folder / "README.md").read_text()
    if not bug.model:
        known = json.loads((ROOT / "harness/known-bugs.json").read_text())["bugs"]
        # Only a bug with a plain script may be on the known list.
        links = [bug.link] if (folder / "confirm.py").exists() else []
        assert [each["link"] for each in known if each["name"] == bug.name] == links


def test_every_known_bug_has_a_search():
    assert {bug.name for bug in load_bugs()} >= {bug["name"] for bug in known_bugs()}


def test_each_stored_program_failed_as_its_known_bug_does():
    stored = {bug["name"]: ROOT / "repro" / bug["name"] / "program.tsn" for bug in known_bugs()}
    for bug in (bug for bug in known_bugs() if stored[bug["name"]].exists()):
        text = stored[bug["name"]].read_text()
        check = text.splitlines()[1].split()[1]
        assert any(check in shown["checks"] for shown in bug["shows_as"]), bug["name"]
        assert not re.search(r"^(with|blas) /", text, re.M), "it names a path of one machine"


def test_format_1_of_the_searches_skips_what_the_processor_lacks(tmp_path):
    shutil.copy(ROOT / "tests/formats/searches-1.toml", tmp_path / "searches.toml")
    done = table(tmp_path / "out", "--catalogue", tmp_path, "blis-sgemm-reads-past-c")
    assert rows(done)[0][3] == "skipped: it needs a processor with no-such-flag"
    assert (done.returncode, "nothing was tried" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('["*"]', '["torch-*"]', "no search is to find"),
        ("blis-*", "bliss-*", "no known bug is left for bliss-*"),
        ("cpu =", "cup =", "cup"),
        ("blis-2.0", "blis-9", "does not list blis-9"),
    ],
)
def test_mistake_in_the_searches_exits_2(tmp_path, old, new, cause):
    sample = (ROOT / "tests/formats/searches-1.toml").read_text()
    (tmp_path / "searches.toml").write_text(sample.replace(old, new))
    done = table(tmp_path / "out", "--catalogue", tmp_path)
    assert done.returncode == 2
    assert cause in done.stderr


def test_store_gives_a_found_bug_a_program_that_replays(tmp_path, sample):
    (sample / "program.tsn").unlink()
    arguments = ("--catalogue", sample.parent, "--brief", "0.5")
    assert "no program is stored" in table(tmp_path, *arguments, "--only", "replay").stdout
    faulty, corrected = rows(table(tmp_path, *arguments, "--store"))
    assert (faulty[3], corrected[3]) == ("fails 10/10", "passes")


def test_twins_and_one_real_pair_are_as_the_catalogue_says(tmp_path):
    done = table(tmp_path, "--ci", "--only", "replay")
    assert done.returncode == 0, done.stdout + done.stderr
    assert {row[3].split()[0] for row in rows(done)} >= {"fails", "passes"}
    if skipped := [f"{row[1]} was {row[3]}" for row in rows(done) if "skipped" in row[3]]:
        pytest.skip("; ".join(skipped))


def test_format_1_is_replayed_and_rediscovered(tmp_path, sample):
    done = table(tmp_path, "--catalogue", sample.parent, "--brief", "0.5", "Z")
    assert done.returncode == 0, done.stdout + done.stderr
    faulty, corrected = rows(done)
    assert faulty[:4] == ["Z: sample (model)", "faulty twin", "yes", "fails 10/10"]
    assert faulty[4].startswith("found in")
    assert corrected[3] == "passes"
    assert corrected[4].startswith("not in")


def test_bug_on_the_wrong_side_fails_the_table(tmp_path, sample):
    shutil.copy(sample / "faulty.py", sample / "corrected.py")
    done = table(tmp_path, "--catalogue", sample.parent, "--only", "replay")
    assert done.returncode == 1
    assert [row[3] for row in rows(done)] == ["fails 10/10", "UNEXPECTED: fails 10/10"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("format = 1", "format = 2", "format = 1"),
        ("model =", "modle =", "modle"),
        ('"pinned"', '"nowhere"', "does not list nowhere"),
        ("{folder}/faulty", "{foldre}/faulty", "foldre"),
        ("[[fails]]", "[[fails]", "bug.toml"),
    ],
)
def test_mistake_in_a_bug_file_exits_2(tmp_path, sample, old, new, cause):
    path = sample / "bug.toml"
    path.write_text(path.read_text().replace(old, new))
    done = table(tmp_path, "--catalogue", sample.parent)
    assert done.returncode == 2
    assert cause in done.stderr
