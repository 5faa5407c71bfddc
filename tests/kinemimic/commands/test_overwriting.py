"""No command replaces a file that is the user's, unless it is told to."""

import shutil

import pytest

from kinemimic.cli import main
from tests.processes import ROOT
from tests.takes import play, write_take

WALK = "--motion_file data/motions/humanoid3d_walk.txt"
POLICY = "--model_files data/policies/humanoid3d_walk.pt"
RUN = ROOT / "tests/stored/version_1/awr"
WRITERS = {
    "mine.bvh": f"export {WALK} --out mine.bvh",
    "mine.glb": f"export {POLICY} --seconds 0.1 --out mine.glb",
    "mine.xml": "export --out mine.xml",
    "mine.onnx": f"export {POLICY} --out mine.onnx",
    "mine.pt": f"export {POLICY} --out mine.pt",
    "mine.txt": "import take.bvh --out mine.txt",
    "clip_report.png": "import take.bvh --out clip.txt",
    "body.txt": "import take.bvh --out clip.txt --character_out body.txt",
    "mine.gif": f"play {WALK} --seconds 0.1 --record_size 16 16 --record mine.gif",
    "mine.svg": f"logs {RUN} --plot mine.svg",
}


@pytest.fixture
def folder(tmp_path, monkeypatch, humanoid, stock_clip):
    monkeypatch.chdir(tmp_path)
    write_take(tmp_path / "take.bvh", humanoid, play(humanoid, stock_clip("walk"), 0.5))
    return tmp_path


@pytest.fixture
def refusal(folder, capsys):
    """`refusal(line)` is the message of a command that must exit 2 and change nothing."""

    def contents():
        return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}

    def run(line):
        before = contents()
        capsys.readouterr()
        assert main(line.split()) == 2
        assert contents() == before
        return capsys.readouterr().err

    return run


@pytest.mark.parametrize("name", WRITERS)
def test_a_users_file_goes_only_when_asked_and_our_own_is_replaced(folder, refusal, name):
    (folder / name).write_text("mine")
    message = refusal(WRITERS[name])
    assert name in message and "--overwrite true" in message
    assert main([*WRITERS[name].split(), "--overwrite", "true"]) == 0
    assert (folder / name).read_bytes() != b"mine"
    assert main(WRITERS[name].split()) == 0


def test_a_push_curve_is_refused_before_it_is_measured(folder, refusal):
    (folder / "push_curve.png").write_text("mine")
    assert "Pushed" not in refusal(f"eval {POLICY} --push_curve true")


def test_a_result_that_was_edited_or_copied_is_the_users(folder, refusal):
    assert main(WRITERS["mine.bvh"].split()) == 0
    shutil.copy("mine.bvh", "kept.bvh")
    assert "did not write" in refusal(f"export {WALK} --out kept.bvh")
    with open("mine.bvh", "a") as file:
        file.write("\n")
    assert "changed since" in refusal(WRITERS["mine.bvh"])


def test_our_own_file_is_kept_from_a_command_that_reads_it(folder, refusal):
    assert main(f"export {WALK} --out clips/walk.txt".split()) == 0
    assert "reads it" in refusal("export --motion_file clips --out clips/walk.txt")
    assert main(WRITERS["mine.pt"].split()) == 0
    assert "reads it" in refusal("export --model_files mine.pt --out mine.pt")


def test_our_own_clip_is_kept_from_the_policy_that_was_made_from_it(folder, refusal, unplotted):
    assert main(WRITERS["mine.txt"].split()) == 0
    assert main(["--motion_file", "mine.txt", "--max_samples", "1", "--test_episodes", "1"]) == 0
    for copy in ("copy.pt", "copy.onnx"):
        assert main(["export", "--model_files", "output", "--out", copy]) == 0
    for policy in ("output", "copy.pt", "copy.onnx"):
        assert "made from it" in refusal(f"export --model_files {policy} --out mine.txt")
    assert main(WRITERS["mine.txt"].split()) == 0


def test_an_arg_file_that_overwrites_its_run_does_not_overwrite_a_take(folder, refusal):
    (folder / "args.txt").write_text(f"{WALK} --overwrite true")
    assert "take.bvh" in refusal("export --arg_file args.txt --out take.bvh")


def test_with_nowhere_to_keep_the_record_a_file_is_still_written(folder, refusal, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(folder / "take.bvh"))
    assert main(WRITERS["mine.bvh"].split()) == 0
    assert "--overwrite true" in refusal(WRITERS["mine.bvh"])
