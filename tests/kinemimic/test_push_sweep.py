import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from env.character import kinematics
from env.character.model import Character
from env.environment import CharacterEnv
from env.motion.clips import Clip
from env.scene import Scene
from env.settings import EpisodeSettings, PhysicsSettings
from env.spec import Done, InputError
from env.tasks import make_task
from env.tasks.tracking import TrackingSettings
from kinemimic.cli import main
from kinemimic.evaluation import push_sweep
from kinemimic.policy.policy import from_weights
from learning.models.policy_file import PolicyFile
from learning.networks.model import Model
from learning.settings import AgentSettings
from tests.engines import apply_force
from tests.policies import write_policy


@pytest.fixture(scope="module")
def statue(humanoid):
    """A policy that only holds a standing pose, on stiff joints and long, heavy feet."""
    joints = [each.model_copy(update={"kp": 5 * each.kp}) for each in humanoid.joints]
    for index in (5, 11):
        foot = joints[index].body.model_copy(update={"size": (0.3, 0.055, 0.09), "mass": 16})
        joints[index] = joints[index].model_copy(update={"body": foot})
    humanoid = Character(joints=tuple(joints))
    poses = np.tile(humanoid.rest_pose(), (2, 1))
    poses[:, 1] = -kinematics.forward(humanoid, poses).clearances.min()
    falls = EpisodeSettings(fall_contact_bodies=[b for b in range(15) if b not in (5, 11)])
    scene = Scene(
        humanoid,
        (Clip("stand", np.full(2, 3.0), poses, loops=False),),
        episode=falls,
        task=TrackingSettings(),
    )
    agent = AgentSettings(actor_layers=(4,), critic_layers=(4,), actor_output_scale=1e-9)
    return from_weights(
        Path(), scene, Model.untrained(make_task(scene, 1, "test").spec, agent, 0).weights()
    )


def survives(policy, force):
    """The protocol again, one push at a time: start at 0.5 s, push from 1.5 s to 1.7 s."""
    env = CharacterEnv(policy.scene, 1, "test")
    observations, fell = env.reset(start_time=0.5), False
    for count in range(30 + 6 + 45):
        if 30 <= count < 36:
            apply_force(env.engine, 0, 0, force)
        step = env.step(policy.act(observations))
        observations, fell = step.observations, fell or step.done[0] == Done.FAILED
    env.close()
    return not fell


def test_eval_reports_the_last_push_before_the_first_fall(statue, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(push_sweep, "_PUSHES_AT_ONCE", 2)
    monkeypatch.setattr(push_sweep, "STEP_NEWTONS", 60)
    write_policy(tmp_path / "p.pt", PolicyFile(statue.model.weights(), statue.scene.to_dict()))
    words = ["--model_files", str(tmp_path / "p.pt"), "--episodes", "1", "--push_sweep", "true"]
    assert main(["eval", *words, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)["push_sweep"]
    for name, axis in (("forward", np.eye(3)[0]), ("sideways", np.eye(3)[2])):
        assert found[name] >= 60
        assert survives(statue, found[name] * axis)
        assert not survives(statue, (found[name] + 60) * axis)


@pytest.mark.parametrize(("rate", "loops"), [(30, True), (24, False)])
def test_a_push_is_at_mid_cycle_and_gives_its_impulse(statue, monkeypatch, rate, loops):
    """Afloat, momentum changes by force times 0.2 s, even if that is no whole number of steps."""
    clip = statue.scene.clips[0]
    poses = clip.poses + 2.0 * np.eye(clip.poses.shape[1])[1]
    scene = replace(
        statue.scene,
        clips=(replace(clip, durations=np.full(2, 0.7), poses=poses, loops=loops),),
        physics=PhysicsSettings(gravity=(0, 0, 0), control_rate=rate),
        task=TrackingSettings(enable_rand_rot_reset=True),
    )
    history, step = [], CharacterEnv.step

    def watched(env, actions):
        phase = env.task.reference.phases(np.arange(1))[0]
        result = step(env, actions)
        history.append((phase, *env.state.com[0, 3:]))
        return result

    monkeypatch.setattr(CharacterEnv, "step", watched)
    assert push_sweep.count_survivors(replace(statue, scene=scene), np.array([[90.0, 0, 0]])) == 1
    assert next(phase for phase, speed, *_ in history if speed > 0.01) == pytest.approx(0.5)
    np.testing.assert_allclose(history[-1][1:], [90 * 0.2 / 75, 0, 0], atol=0.003)  # 75 kg


def test_a_character_that_falls_by_itself_survives_no_push(statue, monkeypatch):
    monkeypatch.setattr(push_sweep, "_PUSHES_AT_ONCE", 2)
    scene = replace(statue.scene, physics=PhysicsSettings(gravity=(9, -9, 0)))
    assert push_sweep.sweep(replace(statue, scene=scene)) == {"forward": None, "sideways": None}


def test_a_scene_without_falls_cannot_be_swept(statue):
    scene = replace(statue.scene, episode=EpisodeSettings(enable_char_contact_fall=False))
    with pytest.raises(InputError, match="nothing counts as a fall"):
        push_sweep.sweep(replace(statue, scene=scene))
