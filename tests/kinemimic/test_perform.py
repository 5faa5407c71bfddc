"""`perform`: the search, its remedies, shoves, the files that it writes, and folders."""

import json
import shutil
import sys
from contextlib import closing

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import kinemimic
from env.environment import CharacterEnv
from env.formats.gltf_file import GltfFile
from env.formats.motion_file import read_clip, write_clip
from env.motion.clips import Clip
from kinemimic.cli import main
from kinemimic.evaluation.pushes import TimedPush
from kinemimic.evaluation.script import Script
from kinemimic.evaluation.simulation import simulate
from kinemimic.performing import practice
from kinemimic.performing.copies import Copies
from kinemimic.performing.performance import perform
from tests.processes import ROOT
from tests.skinned import write_character
from tests.takes import Style, play, standing, write_take

sys.path.append(str(ROOT / "scripts"))
from check_perform import measure
from check_round_trip import play as read_bvh

GENERAL, G1 = (f"data/policies/{name}_general.pt" for name in ("humanoid3d", "g1"))


@pytest.fixture
def run(tmp_path, monkeypatch, run_line, humanoid, stock_clip):
    """In a folder with 3 s of a walk, as `walk.bvh` and as `walk.txt`."""
    monkeypatch.chdir(tmp_path)
    poses = play(humanoid, stock_clip("walk"), 3.0)
    write_take(tmp_path / "walk.bvh", humanoid, poses)
    as_clip(tmp_path / "walk.txt", poses)
    return run_line


@pytest.fixture
def hasty(monkeypatch):
    monkeypatch.setattr(practice, "_SAMPLES", 16384)


def as_clip(path, poses):
    write_clip(path, Clip("", np.full(len(poses), 1 / 60), poses, loops=False))


def on_simd(clip):
    return kinemimic.load_policy(GENERAL, motion_file=clip, engine="simd")


def test_a_take_comes_back_on_its_own_skeleton_and_on_its_path(run, tmp_path):
    status, result, _ = run("perform walk.bvh --out result.bvh")
    take, made = (read_bvh(tmp_path / name) for name in ("walk.bvh", "result.bvh"))
    assert (status, result["outcome"], result["passages"]) == (0, "performed", [])
    assert made.hierarchy == take.hierarchy and made.frame_time == pytest.approx(1 / 60)
    seen = measure(tmp_path / "walk.bvh", result)
    assert seen["performed"] and seen["root"] < 8 and seen["end"] < 10 and seen["joints"] < 4
    assert seen["root"] == pytest.approx(result["root_error_cm"], abs=2.5)
    before = (tmp_path / "result.bvh").read_bytes()
    run("perform walk.bvh --out result.bvh")
    assert (tmp_path / "result.bvh").read_bytes() == before


def test_the_recorded_actions_give_the_same_motion_in_a_new_simulation(run):
    policy = on_simd("walk.txt")
    done = perform(policy, Script(), seed=3)
    with closing(CharacterEnv(policy.scene, 1, "play")) as env:
        env.reset(start_time=0.0)
        env.set_velocities(done.controls.velocity)
        poses = [env.state.pose[0]]
        for action in done.controls.actions:
            env.step(action[None])
            poses.append(env.state.pose[0])
    assert len(poses) == 91 and np.array_equal(poses, done.motion.clip.poses)
    assert not np.allclose(poses, simulate(policy, None).clip.poses, atol=0.01)


@pytest.mark.parametrize("rate", [None, 240])
def test_the_motion_is_the_very_one_that_the_search_chose(run, hasty, monkeypatch, rate):
    """With a box, a push and going back, and whether or not the substeps are traced."""
    ends, history = [], Copies.history

    def noting(self):
        ends.append(self.env.state.pose[self.best])
        return history(self)

    monkeypatch.setattr(Copies, "history", noting)
    cues = [TimedPush(0.3, True, 1, 0.0, 8.0), TimedPush(1.2, False, 0, np.pi / 2, 900.0)]
    done = perform(on_simd("walk.txt"), Script(pushes=cues), rate=rate, may_be_felled=False)
    assert done.passages and done.motion.clip.poses[-1] == pytest.approx(ends[0], abs=1e-6)


@pytest.mark.parametrize("height", [1.3, 1.9])
def test_a_short_and_a_tall_body_perform(run, height):
    status, result, err = run(f"perform walk.bvh --height {height} --out result.glb --fps 24")
    assert (status, result["outcome"], result["frames"]) == (0, "performed", 73)
    assert f"{height:.2f} m" in err


def test_what_no_body_can_do_is_trained_on_and_then_assisted(run, tmp_path, humanoid, hasty):
    poses = standing(humanoid, 421)
    poses[:, 2] += np.interp(np.arange(421), (330, 370), (0, 2.2))  # it glides, with no step
    as_clip(tmp_path / "glide.txt", poses)
    status, result, err = run("perform glide.txt --out result.txt")
    remedies = [each["remedy"] for each in result["passages"]]
    assert (status, result["outcome"], err.count("is training on")) == (0, "assisted", 2)
    assert sorted(remedies) == ["force", "training"]
    (help_,) = result["assistance"]
    assert 0.5 < help_["start"] < 6 < help_["end"] and 0 < help_["peak_newtons"] <= 45 * 9.8 + 0.01
    assert read_clip(tmp_path / "result.txt", humanoid).poses[-1, 2] > 0.8


def test_training_on_a_passage_learns_it_and_leaves_the_general_policy_as_it_was(
    tmp_path, humanoid, stock_clip, monkeypatch
):
    monkeypatch.setattr(practice, "_SAMPLES", 100_000)
    as_clip(tmp_path / "dance.txt", play(humanoid, stock_clip("dance_a"), 1.5))
    policy = on_simd(tmp_path / "dance.txt")
    before = simulate(policy, None).errors["joint_error_cm"]
    trained = practice.train(policy, 0.0, 1.5, 0)
    assert simulate(trained, None).errors["joint_error_cm"] < 0.9 * before
    assert simulate(policy, None).errors["joint_error_cm"] == before


def test_a_result_that_strays_is_written_named_and_gives_1(run, tmp_path, humanoid, hasty):
    poses = standing(humanoid, 91)
    poses[:, 0] += np.interp(np.arange(91), (20, 70), (0, 5))
    as_clip(tmp_path / "jump.txt", poses)
    status, result, err = run("perform jump.txt --out result.txt")
    assert status == 1 and result["outcome"] in ("strayed", "fell") and "warning: the" in err
    assert len(read_clip(tmp_path / "result.txt", humanoid).poses) == 46


def test_the_search_finds_a_recovery_that_the_policy_alone_does_not(run):
    policy, saved = on_simd("walk.txt"), 0
    for newtons in range(250, 700, 50):
        script = Script(pushes=[TimedPush(0.6, False, 1, np.pi / 2, newtons)])
        if simulate(policy, None, script=script).fell_at:
            done = perform(policy, script)
            saved += done.motion.fell_at is None
            assert not done.motion.assistance and all(each.start >= 0.6 for each in done.passages)
    assert saved


@pytest.mark.parametrize(
    "command",
    ["perform walk.txt", *(f"export --model_files {GENERAL} --motion_file walk.txt --engine {name}"
                           for name in ("pybullet", "mujoco"))],
)  # fmt: skip
def test_one_that_is_pushed_over_goes_limp(run, tmp_path, humanoid, command):
    status, result, _ = run(f"{command} --push 0.2:1200:270:chest --out result.txt")
    poses = read_clip(tmp_path / "result.txt", humanoid).poses
    assert status == 1 and 0.2 < result["fell_at"] < 1.5 and not result["assistance"]
    assert poses[-1, 1] < 0.25 and poses[-1, 2] < -1  # pushed from its right, which is +Z
    assert np.abs(poses[-1] - poses[-10]).max() < 0.1


@pytest.mark.parametrize("engine", ["simd", "mujoco", "pybullet"])
@pytest.mark.parametrize("path", [GENERAL, G1])
def test_a_limp_body_cannot_stand_whatever_its_policy_does(engine, path):
    if (path, engine) == (G1, "pybullet"):
        pytest.skip("PyBullet runs no robot")
    policy = kinemimic.load_policy(path, engine=engine)
    with closing(CharacterEnv(policy.scene, 1, "play")) as env:
        seen = env.reset(start_time=0.0)
        env.go_limp()
        poses = []
        for _ in range(round(1.2 * policy.scene.physics.control_rate)):
            seen = env.step(policy.act(seen)).observations
            poses.append(env.state.pose[0])
        bends = np.array(poses)[:, env.context["hinges"]] - policy.scene.character.default_angles
    assert poses[-1][1] < 0.4 and np.abs(bends).max() > 0.8  # a stiff one would topple whole


def test_a_box_is_in_the_file_and_a_rig_gets_the_motion(run, tmp_path):
    assert run("perform walk.bvh --throw_box 0.5:6:left:chest --out box.glb")[0] == 0
    assert "box" in [node["name"] for node in GltfFile(tmp_path / "box.glb").json["nodes"]]
    write_character(tmp_path / "hero.glb")
    status, result, _ = run("perform walk.bvh --rig hero.glb --out hero_walks.glb")
    animations = GltfFile(tmp_path / "hero_walks.glb").json["animations"]
    assert status == 0 and animations[-1]["name"] == result["animation"]


def test_a_robot_with_a_general_policy_performs(run, tmp_path):
    status, result, _ = run(f"perform walk.bvh --model_files {G1} --out g1.csv")
    rows = np.loadtxt(tmp_path / "g1.csv", delimiter=",")
    assert (status, result["outcome"], rows.shape) == (0, "performed", (91, 36))
    assert rows[:, 2].min() > 0.6 and rows[-1, 0] > 2


def test_a_robots_policy_can_be_trained_on_a_passage(hasty):
    policy = kinemimic.load_policy(G1, engine="simd")
    trained = practice.train(policy, 0.5, 2.0, 0)
    seen = np.zeros(policy.observation_size, np.float32)
    assert practice.is_possible(policy) and not np.allclose(trained.act(seen), policy.act(seen))
    assert simulate(trained, 2.0).fell_at is None


@pytest.mark.parametrize(
    "name", ["cmu_135_02_martial_arts.fbx", "kimodo_soma30_hiphop.npz", "smplx_kick_phuma69.npy"]
)
def test_a_take_of_another_format_gets_a_bvh_of_its_own_skeleton(run, corpus, tmp_path, name):
    from env.formats.takes import read_take

    _, result, _ = run(f"perform {corpus / 'formats' / name} --end 0.7 --out result.bvh")
    take, made, source = (
        read_take(corpus / "formats" / name),
        read_bvh(tmp_path / "result.bvh"),
        result["source"],
    )
    frame = round((source["start"] + 0.5) / take.frame_time)
    for role in "left_wrist", "right_ankle":
        node = take.names.index(joint := source["joint_map"][role])
        gap = (
            made.positions[joint][round(0.5 / made.frame_time)]
            - take.forward([node])[0][node][frame]
        )
        assert np.linalg.norm(gap) * source["scale"] < 0.15


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("walk.bvh --out walk.bvh --overwrite true", "never overwritten"),
        ("walk.txt --rig walk.bvh --out walk.bvh --overwrite true", "never overwritten"),
        (". --out . --overwrite true", "never overwritten"),
        ("walk.bvh --out walk.txt", "did not write it"),
        ("walk.bvh --out a.fbx", "name a .bvh"),
        ("walk.bvh --rig walk.bvh --out a.glb", "name a .bvh file"),
        (". --out a.bvh", "name a folder"),
        (". --out results --format csv", "a robot's"),
        (". --out results --push 1:9:up", "no side has that name"),
        ("lost.bvh --out a.bvh", "lost.bvh: No such file"),
        ("--out a.bvh", "one take or folder"),
        ("walk.txt --height 1.5 --out a.bvh", "--height and --mass"),
        ("walk.bvh --out a.bvh --model_files data/policies/humanoid3d_walk.pt", "its own clips"),
    ],
)
def test_bad_input_is_refused_and_nothing_changes(run, tmp_path, words, cause):
    (tmp_path / "walk.txt").write_text((tmp_path / "walk.txt").read_text() + " ")  # now the user's
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, _, err = run(f"perform {words}")
    assert status == 2 and cause in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_folder_goes_past_a_bad_take_and_does_only_what_is_missing(
    run, tmp_path, humanoid, stock_clip, capsys
):
    (takes := tmp_path / "takes").mkdir()
    poses, z_up = play(humanoid, stock_clip("walk"), 1.0), Rotation.from_euler("x", 90, True)
    write_take(takes / "a.BVH", humanoid, poses, Style(world=z_up))
    shutil.copy("walk.bvh", takes / "b.bvh")
    shutil.copy("walk.txt", takes / "b.txt")
    (takes / "torn.bvh").write_bytes((takes / "b.bvh").read_bytes()[:900])
    (takes / "notes.txt").write_text("Shot on Tuesday.")

    def perform_all():
        status, result, _ = run("perform takes --out results")
        written = {path.name: path.stat().st_mtime_ns for path in tmp_path.glob("results/*.bvh")}
        return status, {row["name"]: row["outcome"] for row in result["takes"]}, written

    status, outcomes, first = perform_all()
    good = dict.fromkeys(["a.BVH", "b.bvh", "b.txt"], "performed")
    assert (status, outcomes) == (1, good | {"torn.bvh": "refused"})
    assert sorted(first) == ["a.bvh", "b.bvh.bvh", "b.txt.bvh"]

    (takes / "torn.bvh").unlink()
    (tmp_path / "results/b.txt.bvh").unlink()
    write_take(takes / "a.BVH", humanoid, poses[:50])
    with (tmp_path / "results/outcomes.jsonl").open("a") as record:
        record.write('\n{"name": "cut sho')
    status, outcomes, second = perform_all()
    assert (status, outcomes) == (0, good)
    assert [name for name in sorted(first) if first[name] == second[name]] == ["b.bvh.bvh"]

    assert main(["perform", "takes", "--out", "results"]) == 0
    table = capsys.readouterr().out.splitlines()
    assert table[1].split()[:2] == ["a.BVH", "performed"] and table[-1].startswith("3 performed")
    assert perform_all()[2] == second
    assert json.loads((tmp_path / "results/outcomes.jsonl").read_text().splitlines()[-1])["from"]
