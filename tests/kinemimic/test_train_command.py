"""`train` and `eval` as a user runs them, on real PyBullet."""

import json
import logging
import os
import re
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import yaml

from env.spec import RunError
from kinemimic.cli import main
from kinemimic.config import resources
from kinemimic.policy.loader import read_file
from kinemimic.training import launch
from kinemimic.training.progress import Progress
from learning.actor import Actor
from learning.models import storage
from learning.networks.model import Model
from learning.trainer import Trainer
from tests.processes import ROOT, TINY, WALK, kinemimic, python

ALONE = [*TINY, "--pretrain_engine", "none", "--rand_seed", "3"]


def log_column(folder, name):
    header, *rows = (line.split() for line in (folder / "agent0_log.txt").read_text().splitlines())
    assert {len(row) for row in rows} == {len(header)}
    return [float(row[header.index(name)]) for row in rows]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Two ranks, started by the command itself, from another folder and with a bare environment."""
    folder = tmp_path_factory.mktemp("finished")
    words = [*ALONE, "--num_workers", 2, "--max_samples", 1024, "--json"]
    done = kinemimic(*words, cwd=folder, env={"PATH": os.defpath, "HOME": str(folder)})
    assert done.returncode == 0, done.stderr
    return folder / "output", done


@pytest.fixture
def run(finished, tmp_path, unplotted):
    return shutil.copytree(finished[0], tmp_path / "run")


def test_a_run_leaves_its_log_policy_settings_plot_and_checkpoints(finished):
    folder, done = finished
    assert json.loads(done.stdout)["samples"] == 1024
    assert done.stderr.count("2 ranks") == 1
    header = (folder / "agent0_log.txt").read_text().split()
    assert header[:5] == ["Iteration", "Wall_Time", "Samples", "Train_Return", "Test_Return"]
    assert log_column(folder, "Samples") == [256, 512, 768, 1024]
    assert log_column(folder, "Learners") == [2] * 4
    best = max(score for score in log_column(folder, "Normalized_Return") if score > 0)
    saved = read_file(folder / "agent0_model.pt").training["normalized_return"]
    assert saved == pytest.approx(best, rel=1e-4)
    config = yaml.safe_load((folder / "config.yaml").read_text())
    assert (config["rand_seed"], config["batch_size"], config["max_minutes"]) == (3, 256, None)
    assert (folder / "agent0_log.png").stat().st_size > 10_000
    assert len(list((folder / "checkpoints").iterdir())) == 2


@pytest.fixture(scope="module")
def repeated(tmp_path_factory):
    """The same run under plain mpiexec. Each rank then says how many threads torch has."""
    folder = tmp_path_factory.mktemp("repeated")
    script = "import os, sys; from kinemimic.cli import main; status = main(); import torch\n"
    script += "os.write(1, f'threads={torch.get_num_threads()} '.encode()); sys.exit(status)"
    words = [*ALONE, "--max_samples", 1024, "--output_path", folder]
    done = python("-c", script, *words, ranks=2, env={"PATH": os.defpath})
    assert done.returncode == 0, done.stderr
    return folder, done


def test_a_seed_repeats_on_two_ranks_under_plain_mpiexec(finished, repeated):
    assert log_column(repeated[0], "KL")[2:] == log_column(finished[0], "KL")[2:]


def test_each_rank_has_one_maths_thread_with_no_variables_set(repeated):
    _, done = repeated
    assert done.stdout.count("threads=1 ") == 2, done.stderr


def test_the_policy_file_is_enough_for_eval(finished, tmp_path, capsys):
    policy = shutil.copy(finished[0] / "agent0_model.pt", tmp_path / "alone.pt")
    assert main(["eval", "--model_files", str(policy), "--episodes", "3", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["episodes"], result["engine"], result["survival_rate"]) == (3, "pybullet", 0)
    assert 0 < result["normalized_return"] < 0.2
    assert list(result["reward_terms"]) == ["pose", "velocity", "end_effector", "root", "com"]


def test_resume_needs_only_the_folder_and_takes_another_number_of_ranks(run):
    with (run / "agent0_log.txt").open("a") as log:
        log.write("4        0.1      12")  # torn
    assert main(["--output_path", str(run), "--resume", "true", "--max_samples", "1536"]) == 0
    assert log_column(run, "Iteration") == [0, 1, 2, 3, 4, 5]
    assert log_column(run, "Learners") == [2, 2, 2, 2, 1, 1]
    assert log_column(run, "Stage")[4:] == [2, 2]


def test_resume_falls_back_from_a_damaged_checkpoint_and_says_so(run, capsys):
    newest = max((run / "checkpoints").iterdir())
    damaged = bytearray(newest.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    newest.write_bytes(damaged)
    assert (
        main([*ALONE, "--output_path", str(run), "--resume", "true", "--max_samples", "512"]) == 0
    )
    assert "Falling back to the previous checkpoint" in capsys.readouterr().err
    assert log_column(run, "Iteration") == [0, 1]


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ([], "--overwrite true"),
        (["--resume", "true", "--discount", "0.5"], "--discount was 0.97"),
        (["--resume", "true", "--actor_layers", "64"], "--actor_layers"),
        (["--resume", "true", "--motion_file", "data/motions/humanoid3d_run.txt"], "--motion_file"),
        (["--overwrite", "true", "--epochs", "many"], "--epochs"),
        (["--overwrite", "true", "--motion_file", "absent.txt"], "absent.txt"),
        (
            ["--overwrite", "true", "--memory_size", "134217728", "--recurrent_size", "4096"],
            "--memory_size 134217728 needs 2134 GB",
        ),
    ],
)
def test_a_refused_command_leaves_an_old_run_untouched(run, capsys, words, named):
    before = contents(run)
    assert main([*ALONE, "--output_path", str(run), *words]) == 2
    assert named in capsys.readouterr().err
    assert contents(run) | {run / ".lock": b""} == before | {run / ".lock": b""}


@pytest.mark.parametrize(
    ("owner", "step", "error"),
    [(Actor, "collect", MemoryError), (Actor, "test", MemoryError), (storage, "save", RunError)],
)
def test_a_run_that_cannot_start_leaves_the_old_one_whole(run, monkeypatch, owner, step, error):
    def fail(*_):
        raise error("no room")

    before = contents(run)
    monkeypatch.setattr(owner, step, fail)
    words = ["--output_path", str(run), "--overwrite", "true", "--max_samples", "1024"]
    assert main([*ALONE, *words]) == 1
    assert contents(run) | {run / ".lock": b""} == before | {run / ".lock": b""}


def test_a_dry_run_gives_a_resumes_verdict_and_writes_nothing(run, capsys):
    (run / ".lock").unlink(missing_ok=True)
    before, words = contents(run), ["--output_path", str(run), "--resume", "--dry_run"]
    assert main(words) == 0
    assert "Resuming at iteration 4" in capsys.readouterr().err
    assert main([*words, *WALK, "--discount", "0.5"]) == 2
    assert "--discount was 0.97" in capsys.readouterr().err
    assert contents(run) == before


def test_a_run_that_has_met_its_target_trains_on_only_to_a_higher_one(run, capsys):
    words = ["--output_path", str(run), "--resume", "--max_samples", "1280", "--json"]
    for target, ending, samples in (0.001, "target", 1024), (0.9, "budget", 1280):
        assert main([*words, "--target_survival", "0", "--target_return", str(target)]) == 0
        out, err = capsys.readouterr()
        assert (json.loads(out)["ending"], json.loads(out)["samples"]) == (ending, samples)
        assert ("meets --target_return" in err) == (ending == "target")


def test_a_run_whose_first_checkpoint_failed_starts_afresh(tmp_path, unplotted):
    (tmp_path / "agent0_log.txt").touch()
    assert main([*ALONE, "--output_path", str(tmp_path), "--resume", "--max_samples", "256"]) == 0
    assert log_column(tmp_path, "Iteration") == [0]


@pytest.mark.filterwarnings("error:Glyph")
@pytest.mark.parametrize("at", [2, 4])
def test_a_run_outlives_the_deletion_of_its_log(tmp_path, monkeypatch, capsys, at):
    def delete_then_save(trainer):
        save(trainer)
        if trainer.counters.iteration == at:
            (folder / "agent0_log.txt").unlink(missing_ok=True)

    folder, save = tmp_path / "走路", Trainer.save
    monkeypatch.setattr(Trainer, "save", delete_then_save)
    words = ["--output_path", str(folder), "--max_samples", "1024", "--checkpoint_seconds", "0"]
    assert main([*ALONE, *words]) == 0
    out, err = capsys.readouterr()
    assert "Saved policy" in out
    if at == 2:
        assert log_column(folder, "Iteration") == [2, 3]
        assert (folder / "agent0_log.png").exists()
    else:
        assert "has no plot" in err


@pytest.mark.parametrize(
    ("minutes", "progresses", "lefts"),
    [
        (3, (0.05, 0.06, 0.5), ["2:50", "2:40", "0:22"]),  # at most what is not spent
        (None, (np.nan, 0.6, 0.8, 0.5, 0.6, 1), [None, None, "0:10", None, "0:40", "0:00"]),
    ],
)
def test_the_time_left(caplog, monkeypatch, minutes, progresses, lefts):
    monkeypatch.setattr("kinemimic.training.progress.log", logging.getLogger("progress"))
    caplog.set_level("INFO", "progress")
    display = Progress([], "pybullet", minutes)
    row = dict.fromkeys(("Stage", "Test_Samples", "Normalized_Return", "Survival_Rate"), 0)
    for line, progress in enumerate(progresses, 1):
        counts = {"Samples": line, "Samples_Per_Second": 1, "Wall_Time": 10.001 * line / 3600}
        display.show(row | counts, progress)
    found = [re.search(r"(\S+) left", line) for line in caplog.messages]
    assert [each and each[1] for each in found] == lefts


@pytest.mark.parametrize(
    ("variables", "words", "status"),
    [
        ({"SLURM_STEP_NUM_TASKS": "4"}, [], 2),
        ({"SLURM_STEP_NUM_TASKS": "4"}, ["--num_workers", "auto"], 2),
        ({"SLURM_STEP_NUM_TASKS": "4"}, ["--num_workers", "1"], 0),
        ({"SLURM_STEP_NUM_TASKS": "4", "SLURM_PTY_PORT": "1"}, [], 0),  # an interactive shell
        ({}, [], 0),  # a batch script
    ],
)
def test_tasks_of_plain_srun_do_not_train_alone(monkeypatch, capsys, variables, words, status):
    for name, value in {"SLURM_NTASKS": "4", "SLURM_PROCID": "1", **variables}.items():
        monkeypatch.setenv(name, value)
    assert main([*WALK, "--dry_run", "true", *words]) == status
    assert ("srun --mpi=" in capsys.readouterr().err) == (status == 2)


def test_ranks_import_from_the_folder_that_holds_the_packages():
    assert f"sys.path[:0] = [{str(ROOT)!a}]" in launch.rank_command(1, [])[-1]


def test_on_windows_the_launcher_is_waited_for_and_gives_its_status(monkeypatch):
    monkeypatch.setattr(launch, "rank_command", lambda *_: [sys.executable, "-c", "exit(7)"])
    monkeypatch.setattr(launch, "sys", SimpleNamespace(**vars(sys) | {"platform": "win32"}))
    monkeypatch.setattr(os, "environ", dict(os.environ))
    with pytest.raises(SystemExit, match="7"):
        launch.start_ranks(2, [])


def test_overwrite_replaces_a_run_and_a_warm_start_keeps_the_offset_scale(run):
    start = Model.of(read_file(run / "agent0_model.pt").weights)
    words = ["--model_files", str(run), "--overwrite", "true", "--max_samples", "512"]
    assert main([*ALONE, "--output_path", str(run), *words, "--rand_seed", "4"]) == 0
    assert log_column(run, "Iteration") == [0, 1]
    model = Model.of(read_file(run / "agent0_model.pt").weights)
    assert torch.equal(model.observation_norm.scale, start.observation_norm.scale)
    assert torch.equal(model.actor[0].weight, start.actor[0].weight)


@pytest.mark.parametrize("engine", ["simd", "mujoco"])
@pytest.mark.usefixtures("unplotted")
def test_a_staged_run_has_one_log_and_saves_a_pybullet_policy(tmp_path, capsys, engine):
    words = [*TINY, "--output_path", str(tmp_path), "--pretrain_share", "0.5"]
    if engine == "mujoco":
        pytest.importorskip("mujoco")
        words += ["--pretrain_engine", engine]
    assert (
        main(
            [
                *words,
                "--max_samples",
                "1024",
                "--int_output_path",
                str(tmp_path / "int"),
                "--int_output_iters",
                "2",
            ]
        )
        == 0
    )
    assert f"on {engine}, evaluated on pybullet" in capsys.readouterr().err
    assert log_column(tmp_path, "Pretrain_Engine") == [1, 1, 0, 0]
    assert read_file(tmp_path / "agent0_model.pt").scene["physics"]["engine"] == "pybullet"
    assert len(list((tmp_path / "int" / "agent0_models").iterdir())) == 2


def test_a_character_that_simd_cannot_represent_trains_elsewhere_and_is_told_why(tmp_path, capsys):
    character = json.loads(resources.find("data/characters/humanoid3d.txt").read_text())
    character["BodyDefs"][4]["Shape"] = "cylinder"
    (tmp_path / "peg.txt").write_text(json.dumps(character))
    words = [*WALK, "--character_files", str(tmp_path / "peg.txt"), "--dry_run", "true"]
    assert main(words) == 0
    said = capsys.readouterr().err
    assert "right_knee is a cylinder" in said and "starts on mujoco instead" in said
    for key in ("--engine", "--pretrain_engine"):
        assert main([*words, key, "simd"]) == 2
        assert "right_knee is a cylinder" in capsys.readouterr().err


def test_a_line_says_when_kernels_compile_and_only_then(tmp_path):
    script = "import logging; logging.basicConfig(level='INFO')\n"
    script += "from env.character import kinematics; from tests.characters import odd_creature\n"
    script += "kinematics.forward(creature := odd_creature(), creature.rest_pose()[None])"
    fresh = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    said = [python("-c", script, env=fresh).stderr.count("Compiling kernels") for _ in range(2)]
    assert said == [1, 0]


def test_a_dry_run_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main([*WALK, "--dry_run", "true"]) == 0
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")
def test_cuda_without_a_gpu_is_refused(capsys):
    assert main([*WALK, "--dry_run", "true", "--device", "cuda"]) == 2
    assert "--device cpu" in capsys.readouterr().err


def test_a_clip_that_would_end_its_own_episodes_gets_a_warning(capsys):
    roll = ["--motion_file", "data/motions/humanoid3d_roll.txt", "--dry_run", "true"]
    assert main([*roll, "--fall_contact_bodies", "0", "1", "2"]) == 0
    assert "out of --fall_contact_bodies" in capsys.readouterr().err
    assert main([*WALK, *roll]) == 0
    said = capsys.readouterr().err
    assert "may touch the ground: root, chest" in said
    assert "would end" not in said


def test_a_jump_of_the_root_is_named_at_load(tmp_path, capsys):
    clip = json.loads(resources.find("data/motions/humanoid3d_walk.txt").read_text())
    for frame in clip["Frames"][20:]:
        frame[1] += 1
    (tmp_path / "joined.txt").write_text(json.dumps(clip))
    main(["--motion_file", str(tmp_path / "joined.txt"), "--dry_run", "true"])
    assert "frame 20" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "named"),
    [(["--max_sample", "5"], "did you mean max_samples"), (["--motion_file", "no.txt"], "no.txt")],
)
def test_bad_input_under_mpiexec_is_one_message_and_status_2(tmp_path, words, named):
    done = kinemimic(*WALK, *words, ranks=2, cwd=tmp_path)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert named in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_commands_help_lists_keys_and_defaults(capsys):
    assert main(["train", "--help"]) == main(["eval", "--help"]) == 0
    shown = capsys.readouterr().out
    assert "--max_minutes (none)" in shown
    assert "--episodes (32)" in shown


def test_help_lists_the_commands_without_torch():
    done = python("-X", "importtime", ROOT / "run.py", "--help")
    assert "Teach the character a clip" in done.stdout
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "pydantic" in imported
    assert not imported & {"torch", "mpi4py", "numba"}
