"""Real Julia: our bridge is clean, and faults planted in it are caught."""

import pytest

from driver import ROOT, tensorsan, write_program

# Planted in our bridge, for the oracles that no report's model needs.
FORGETS_ARRAY = "root(address, it::Export) = @lock LOCK EXPORTS[address] = (it.managed, it.layout)"
KEEPS_EXPORTS = "delete_export(address::Ptr{Cvoid}) = nothing"
KEEPS_IMPORTS = "give_back(imported::Import) = nothing"
EXPORTED = ["t0 = create julia shape=4", "t1 = share t0 to=native", "drop t0", "gc julia"]
IMPORTED = ["t0 = create native shape=4", "t1 = share t0 to=julia"]


def replay(folder, program, julia, *options):
    arguments = ("replay", program, "--attempts", 2, "--out", folder / "tensorsan-out")
    done = tensorsan(ROOT, *arguments, *julia, *options)
    done.out = folder / "tensorsan-out"
    return done


def assert_caught(done, signature):
    assert done.status == 1, done.stdout + done.stderr
    (finding,) = done.findings
    assert finding["signature"].startswith(signature)
    assert finding["reproduced"] == finding["attempts"]


@pytest.mark.parametrize(
    ("julia", "sanitizer", "programs"),
    [("1.12", "address", 24), ("1.10", "thread", 12)],
    indirect=["julia"],
)
def test_our_bridge_gives_no_finding(tmp_path, julia, sanitizer, programs):
    search = ("run", "julia", "--seed", 3, "--programs", programs, "--jobs", 1)
    done = tensorsan(tmp_path, *search, "--sanitizer", sanitizer, *julia)
    assert done.status == 0, done.stdout + done.stderr
    assert done.report["unconfirmed"] == []
    for action in ("create", "export.dlpack", "import.dlpack", "gc"):
        assert done.report["operations"][f"julia:{action}"]["worked"] > 0


def test_collected_struct_is_found_unaided(tmp_path, julia):
    bridge = ROOT / "repro/julia-export-struct-collected/roots_array_only.jl"
    search = ("run", "julia", "--seed", 1, "--programs", 200, "--jobs", 1, "--fail-fast")
    done = tensorsan(tmp_path, *search, "--with", bridge, *julia)
    assert done.status == 1, done.stdout + done.stderr
    # Either the oracle or the consumer's crash may come first.
    (finding,) = (each for each in done.findings if not each["known"])
    assert "roots_array_only:export.dlpack" in finding["signature"]
    assert f"with {bridge}" in done.reproducer(finding).read_text()
    assert f"--julia {julia[1]}" in done.stdout


@pytest.mark.parametrize(
    ("program", "signature", "julia", "sanitizer"),
    [
        ("julia-finalizer-without-gil/program.tsn", "without-gil", "1.10", "thread"),
        ("julia-export-struct-collected/program.tsn", "struct-freed", "1.12", "none"),
        ("julia-memory-piles-up/program.tsn", "memory-piles-up", "1.12", "none"),
        ("julia-call-on-unadopted-thread/backward.tsn", "unadopted-thread", "1.12", "address"),
    ],
    indirect=["julia"],
)
def test_model_of_a_report_fails_and_our_bridge_passes(
    tmp_path, program, signature, julia, sanitizer
):
    faulty = ROOT / "repro" / program
    assert_caught(replay(tmp_path, faulty, julia, "--sanitizer", sanitizer), signature)
    lines = faulty.read_text().splitlines(keepends=True)
    twin = tmp_path / "twin.tsn"
    twin.write_text("".join(line for line in lines if not line.startswith("with ")))
    replay(tmp_path, twin, julia, "--sanitizer", sanitizer).assert_clean()


@pytest.mark.parametrize(
    ("fault", "steps", "signature"),
    [
        (FORGETS_ARRAY, EXPORTED, "dangling-view [planted:export.dlpack]"),
        (KEEPS_EXPORTS, EXPORTED, "deleter-never-called [planted:drop planted:export.dlpack]"),
        (KEEPS_IMPORTS, IMPORTED, "deleter-never-called [planted:import.dlpack]"),
    ],
    ids=["forgets_array", "keeps_exports", "keeps_imports"],
)
@pytest.mark.parametrize("julia", ["1.10"], indirect=True)
def test_planted_fault_is_caught(tmp_path, julia, fault, steps, signature):
    (tmp_path / "planted.jl").write_text(f"include(STANDARD_BRIDGE)\n{fault}\n")
    program = write_program(tmp_path, f"with {tmp_path}/planted.jl", *steps)
    assert_caught(replay(tmp_path, program, julia), signature)


@pytest.mark.parametrize(
    ("source", "message"),
    [("import NoSuchPackage", "NoSuchPackage"), ("", "neither from_dlpack nor to_dlpack")],
)
def test_broken_bridge_is_bad_input(tmp_path, julia, source, message):
    (tmp_path / "broken.jl").write_text(source)
    done = tensorsan(tmp_path, "check", "broken.jl", "--sanitizer", "none", *julia)
    assert done.status == 2
    assert "cannot load" in done.stderr
    assert message in done.stderr


def test_without_julia_the_reason_is_given(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    program = write_program(tmp_path, "t0 = create julia")
    for arguments, message in [
        (("replay", program), "needs the runtime julia, which did not load: it is not on PATH"),
        (("check", "julia"), "needs Julia, which is not on PATH"),
        (("replay", program, "--julia", "nowhere/julia"), "no Julia at nowhere/julia"),
        (("replay", program, "--julia", "/bin/true"), "has no lib/libjulia.so"),
    ]:
        done = tensorsan(tmp_path, *arguments)
        assert done.status == 2
        assert message in done.stderr
