"""What a resumed run takes from its checkpoint, when its first command is given again."""

import json
import shutil
import signal

import pytest
import torch

import kinemimic
from env.retarget import importer
from tests.processes import ROOT
from tests.takes import play, write_take

pytestmark = pytest.mark.usefixtures("unplotted")

SMALL = {"batch_size": 64, "init_samples": 64, "test_episodes": 1, "engine": "simd"}


@pytest.fixture
def keys(tmp_path, monkeypatch, humanoid, stock_clip):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "takes").mkdir()
    write_take(tmp_path / "takes/a.bvh", humanoid, play(humanoid, stock_clip("kick"), 1.0))
    return SMALL | {"motion_file": "takes/a.bvh", "end": 0.6, "resume": True}


def test_its_files_are_not_read_again_even_where_they_have_moved(keys, monkeypatch):
    kinemimic.train(**keys, max_samples=64)
    monkeypatch.setattr(importer, "import_take", None)  # as another release would read them anew
    assert kinemimic.train(**keys, max_samples=128).samples == 128
    shutil.move("takes", "moved")
    again = {"motion_file": "moved/a.bvh", "resume": True, "max_samples": 192}
    scene = kinemimic.load_policy(kinemimic.train(**again).model_file).scene
    assert scene.clips[0].seconds == pytest.approx(0.6, abs=0.02)


@pytest.mark.parametrize("change", ["edited", "added", "removed", "cut", "preset"])
def test_another_motion_or_preset_is_refused(keys, tmp_path, humanoid, stock_clip, change):
    keys |= {"motion_file": "takes", "change_seconds": "none"}
    spare = shutil.copy("takes/a.bvh", "takes/c.bvh")
    with open(spare, "a") as file:
        file.write("\n")
    kinemimic.train(**keys, max_samples=64)
    if change == "removed":
        (tmp_path / spare).unlink()
    if name := {"edited": "a", "added": "b"}.get(change):
        write_take(tmp_path / f"takes/{name}.bvh", humanoid, play(humanoid, stock_clip("punch"), 1))
    keys |= {"cut": {"end": 0.8}, "preset": {"preset": "long"}}.get(change, {})
    fault = "--preset was skill" if change == "preset" else "another motion"
    with pytest.raises(kinemimic.InputError, match=fault):
        kinemimic.train(**keys, max_samples=128)


def as_version_2(folder, **config):
    """Its checkpoint, without what that version did not store."""
    state = torch.load(path := max(folder.glob("checkpoints/*")))
    del state["sources"], state["schedule"]["entered"], state["schedule"]["required"]
    state["config"] |= config
    for key in ("preset", "start", "end", "loop"):
        del state["config"][key]
    torch.save(state | {"version": 2}, path)


def test_an_older_run_knows_its_take_by_the_clips_record(keys, tmp_path, humanoid, stock_clip):
    del keys["end"]
    kinemimic.train(**keys, max_samples=64)
    as_version_2(tmp_path / "output", agent_files="data/agents/ppo.yaml")
    assert kinemimic.train(**keys, dry_run=True).ending == "dry_run"
    write_take(tmp_path / "takes/a.bvh", humanoid, play(humanoid, stock_clip("punch"), 1))
    with pytest.raises(kinemimic.InputError, match="another motion"):
        kinemimic.train(**keys, dry_run=True)


def test_an_older_run_of_deepmimics_agent_resumes_under_its_first_command(keys, tmp_path):
    networks = dict.fromkeys(("ActorNet", "CriticNet"), "fc_2layers_1024units")
    (tmp_path / "agent.txt").write_text(json.dumps({"AgentType": "PPO"} | networks))
    keys = SMALL | {"motion_file": "data/motions/humanoid3d_walk.txt", "agent_files": "agent.txt"}
    keys |= {"actor_layers": [8], "critic_layers": [8], "resume": True}
    kinemimic.train(**keys, max_samples=64)
    as_version_2(tmp_path / "output")
    assert kinemimic.train(**keys, max_samples=128).samples == 128


def test_a_larger_budget_starts_the_mean_of_the_weights_again(keys, tmp_path):
    shutil.copytree(ROOT / "tests/stored/version_2/runs/averaging", "output")

    def averaged():
        return torch.load(max(tmp_path.glob("output/checkpoints/*")))["server"]["mean"]

    def stop(_, row, progress):
        signal.raise_signal(signal.SIGTERM)

    assert averaged()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kinemimic.training.progress.Progress.show", stop)
        assert kinemimic.train(resume=True, max_samples=7680).ending == "SIGTERM"
    assert not averaged()
