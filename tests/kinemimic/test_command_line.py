"""What a command shows on a terminal and off one, and what it loads."""

import os
import pty
import re
import subprocess
import sys
import termios
from contextlib import suppress

import pytest

from kinemimic.cli import main
from tests.processes import ROOT

WALK = ROOT / "data/policies/humanoid3d_walk.pt"
ARGS = "args/train_humanoid3d_walk_args.txt"
TRAIN = "--arg_file", ARGS, "--test_episodes", "1", "--batch_size", "1024"


def on_a_terminal(*words):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    command, shown = [sys.executable, ROOT / "run.py", *map(str, words)], b""
    variables = os.environ | {"TERM": "xterm", "NO_COLOR": ""}
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=variables):
        os.close(theirs)
        with suppress(OSError):  # at its end
            while part := os.read(ours, 4096):
                shown += part
    os.close(ours)
    return shown.decode()


def after(code, *words):
    """What `code` prints once the command has run in its process."""
    script = f"import sys, kinemimic.cli\n{code.format(main='kinemimic.cli.main(sys.argv[1:])')}"
    done = subprocess.run([sys.executable, "-c", script, *map(str, words)], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().splitlines()[-1].split()


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_terminal_gets_a_bar_that_fits_it_and_coloured_warnings(tmp_path, ranks):
    words = "--max_samples", 20_000, "--num_workers", ranks, "--episodes", 1
    shown = on_a_terminal("train", *TRAIN, *words, "--output_path", tmp_path)
    bars = re.findall(r"\x1b\[K(\S+  learning  \[#* *\] \d+%[^\r]*)\r", shown)
    assert len(bars) > 5 and max(map(len, bars)) < 100
    assert re.search(r"left  return 0\.\d{3}  survival \d+%", bars[-1])
    assert "\x1b[1;33mwarning:\x1b[0m train has no use for --episodes" in shown


def test_anything_else_gets_plain_lines_and_the_next_command(tmp_path, capsys):
    words = "--model_files", str(WALK), "--max_samples", "2000", "--output_path", str(tmp_path)
    assert main(["train", *TRAIN, *words, "--episodes", "1"]) == 0
    out, err = capsys.readouterr()
    assert "\x1b" not in err and "\r" not in err and "evaluated on pybullet: return 0.9" in err
    assert err.startswith("warning: train has no use") and "\nPreset: skill" in err
    assert main(out.splitlines()[-1].split(" ")[3:]) == 0
    assert (tmp_path / "result.glb").exists()


@pytest.mark.parametrize(
    "line",
    ["inspect {}", "eval --episodes 1 --model_files {}", "export --out a.onnx --model_files {}"],
)
def test_a_plain_policy_needs_no_torch(line, tmp_path):
    words = line.replace("a.onnx", str(tmp_path / "a.onnx")).format(WALK).split()
    loaded = after("assert {main} == 0; print(*sys.modules)", *words)
    assert "numpy" in loaded and "torch" not in loaded


@pytest.mark.parametrize("line", ["inspect", "import", "train --motion_file", "eval --model_files"])
def test_a_file_of_an_unknown_kind_is_refused_before_the_slow_imports(line, tmp_path):
    (tmp_path / "take.c3d").write_bytes(b"\x02P" + bytes(100))
    loaded = after("assert {main} == 2; print(*sys.modules)", *line.split(), tmp_path / "take.c3d")
    assert not {"torch", "numba", "scipy"} & set(loaded)


def test_no_kernel_is_loaded_or_compiled_once_a_run_has_begun(tmp_path):
    code = """
from env.compiling import _Cache
from learning.trainer import Trainer
events, load, begin = [], _Cache.load_overload, Trainer.register
_Cache.load_overload = lambda *given: events.append("load") or load(*given)
Trainer.register = lambda *given: events.append("begin") or begin(*given)
{main}
print(*events)"""
    words = "--model_files", WALK, "--sturdiness", 1, "--max_samples", 40_000, "--test_share", 1
    events = after(code, "train", *TRAIN, *words, "--output_path", tmp_path)
    assert events.count("load") > 20 and events[-1] == "begin"
    assert (tmp_path / "agent0_hardened.pt").exists()


def test_inspect_leads_with_the_clip_the_body_and_the_score(capsys):
    assert main(["inspect", str(WALK)]) == 0
    clip, body, score, *_ = capsys.readouterr().out.splitlines()
    assert (
        "humanoid3d_walk, 1.27 s, looping" in clip and "45.0 kg" in body and "return 0.9" in score
    )
