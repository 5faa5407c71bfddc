from contextlib import closing
from dataclasses import replace

import numpy as np
import onnx
import pytest

from env.character import kinematics
from env.environment import CharacterEnv
from env.spec import InputError
from kinemimic.cli import main
from kinemimic.config.policies import load_policy
from kinemimic.policy.loader import POLICY_NAME, open_policy
from kinemimic.viewer.playback import ClipPlayback
from kinemimic.viewer.policy_page import PUSH_NEWTONS
from kinemimic.viewer.run_watcher import RunWatcher, same_scene
from kinemimic.viewer.simulation import Simulation
from learning.models.contract import VALUE
from learning.models.onnx_file import CHECKSUM_KEY
from tests.configs import from_keys


@pytest.fixture(scope="module")
def policy(policy_path):
    return load_policy(from_keys({"model_files": policy_path}))


@pytest.fixture
def simulation(policy):
    with closing(Simulation(policy, True, 1.0, 0)) as simulation:
        yield simulation


def test_a_looping_clip_travels_on_and_any_other_starts_again(humanoid, stock_clip):
    walk = stock_clip("walk")
    stride = walk.poses[-1, 0] - walk.poses[0, 0]
    for loops, travel in ((True, 2 * stride), (False, 0)):
        playback = ClipPlayback(humanoid, [replace(walk, loops=loops)], 1 / 30)
        playback.seek(0, walk.times[5])
        start = playback.advance(0)
        assert start.pose[3:] == pytest.approx(walk.poses[5, 3:])
        later = playback.advance(2 * walk.seconds)
        assert later.time == pytest.approx(start.time)
        assert later.pose[0] - start.pose[0] == pytest.approx(travel)


def test_frames_are_the_environments_however_time_is_cut_up(policy, simulation):
    with closing(CharacterEnv(policy.scene, 1, "play")) as env:
        observations, poses = env.reset(start_time=0.0), []
        for _ in range(7):
            step = env.step(policy.act(observations))
            observations = step.observations
            poses.append(env.state.pose[0].copy())
    for seconds in np.random.default_rng(0).dirichlet(np.ones(11)) * 6 / 30:
        frame = simulation.advance(seconds)
    assert frame.pose == pytest.approx(poses[5], abs=1e-6)
    frame = simulation.advance(1 / 120)
    assert frame.time == pytest.approx(6.25 / 30)
    assert frame.pose[:3] == pytest.approx(0.75 * poses[5][:3] + 0.25 * poses[6][:3])
    assert frame.readings["reward"] == pytest.approx(step.rewards[0])
    assert frame.readings["pose"] == pytest.approx(step.metrics["reward_pose"][0])
    assert "value" in frame.readings


def test_a_policy_without_a_critic_has_no_value(policy_path, tmp_path):
    path = tmp_path / "walk.onnx"
    assert main(["export", "--model_files", str(policy_path), "--out", str(path)]) == 0
    exported = onnx.load(path)
    exported.graph.output.remove(next(x for x in exported.graph.output if x.name == VALUE))
    exported.metadata_props.remove(
        next(x for x in exported.metadata_props if x.key == CHECKSUM_KEY)
    )
    onnx.save(exported, path)
    policy = load_policy(from_keys({"model_files": path}))
    with closing(Simulation(policy, True, 1.0, 0)) as simulation:
        readings = simulation.advance(1 / 30).readings
    assert "reward" in readings
    assert "value" not in readings


def test_noise_grows_with_the_temperature(policy):
    def pose(deterministic, temperature):
        with closing(Simulation(policy, deterministic, temperature, 3)) as simulation:
            return simulation.advance(1 / 30).pose

    mean = pose(True, 5.0)
    cool, warm = (np.linalg.norm(pose(False, t) - mean) for t in (0.02, 0.2))
    assert 5 < warm / cool < 20


def test_a_push_gives_its_impulse_away_from_its_side(policy):
    physics = policy.scene.physics.model_copy(update={"gravity": (0.0, 0.0, 0.0)})
    clip = policy.scene.clips[0]
    aloft = replace(clip, poses=clip.poses + np.eye(clip.poses.shape[1])[1])
    scene = replace(policy.scene, physics=physics, clips=(aloft,))
    with closing(Simulation(replace(policy, scene=scene), True, 1.0, 0)) as simulation:
        simulation.advance(0.4)
        unpushed = simulation.env.state.com[0, 3:].copy()
        simulation.reset()
        simulation.push(0, np.pi / 2, 450.0)  # the walk faces +x, so its left is -z
        simulation.advance(0.4)
        gained = simulation.env.state.com[0, 3:] - unpushed
    assert gained == pytest.approx((0, 0, 450 * 0.2 / 45), abs=0.1)


def test_a_thrown_box_reaches_the_body_and_goes_with_the_episode(humanoid, simulation):
    simulation.throw_box(1, -np.pi / 2, 12.0)
    frames = [simulation.advance(1 / 60) for _ in range(18)]
    chests = kinematics.forward(humanoid, np.array([f.pose for f in frames])).body_positions[:, 1]
    gaps = np.linalg.norm([f.prop_pose[:3] for f in frames] - chests, axis=1)
    assert gaps[0] > 2
    assert gaps.min() < 0.5
    simulation.reset()
    assert simulation.advance(0).prop_pose is None


def test_a_fall_is_shown_for_a_second_and_then_the_episode_starts_again(simulation):
    simulation.push(0, 0.0, 1500.0)
    while not simulation.falls:
        fell = simulation.advance(1 / 30).time
        assert fell < 3
    assert simulation.advance(1.0).time == pytest.approx(fell + 1)
    assert simulation.advance(1 / 30).time == 0
    assert simulation.falls == 1


def test_a_run_folder_gives_each_policy_once_and_outlives_a_bad_one(tmp_path, save_policy):
    watcher = RunWatcher(open_policy, tmp_path)

    def poll(watcher=watcher):
        return watcher.poll(lambda policy: policy)

    path = tmp_path / POLICY_NAME
    assert poll() is None
    save_policy(path, samples=1)
    first = poll()
    assert poll() is None
    path.write_bytes(b"damaged")
    assert poll() is None
    with pytest.raises(InputError, match=POLICY_NAME):
        poll(RunWatcher(open_policy, tmp_path))
    save_policy(path, samples=2)
    second = poll()
    assert (first.training["samples"], second.training["samples"]) == (1, 2)
    assert same_scene(first.scene, second.scene)
    save_policy(path, "run")
    assert not same_scene(first.scene, poll().scene)


def test_the_shipped_walk_recovers_from_the_default_push():
    keys = {"model_files": "data/policies/humanoid3d_walk.pt"}
    with closing(Simulation(load_policy(from_keys(keys)), True, 1, 0)) as simulation:
        for _ in range(8):  # an eighth of a cycle later each time
            simulation.push(0, np.pi, PUSH_NEWTONS)
            simulation.advance(3.125 * simulation.clips[0].seconds)
        assert simulation.falls == 0
