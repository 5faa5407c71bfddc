"""The compiled loop against the Python one, and snapshots."""

import copy

import numpy as np
import pytest
import torch

import kinemimic
from env.environment import CharacterEnv
from env.math.lanes import WIDTH
from env.spec import Done, Trajectory
from env.tasks.tracking import Tracking
from learning.actor import Actor, Batches, Workload
from learning.agent import Exploration
from learning.local_inference import LocalInference
from learning.messages import Command, Order, Stage
from learning.networks.model import Model
from learning.rows import Flag, RowLayout
from learning.settings import AgentSettings
from learning.timing import PhaseTimer
from tests.processes import ROOT

WALK = {"motion_file": "data/motions/humanoid3d_walk.txt", "engine": "simd"}
EVERY_EVENT = [
    "+warm_up",
    "physics",
    "action_delay",
    "sensor_noise",
    "root_pushes",
    "adaptive_pushes",
]
SCENES = {
    "walk": WALK,
    "kick": WALK | {"motion_file": "data/motions/humanoid3d_kick.txt", "hold_end_frame": 0},
    "everything": WALK
    | {
        "observation_layout": "general",
        "action_layout": "reflex_offset",
        "critic_observations": ["drawn_physics", "estimated_errors"],
        "events": EVERY_EVENT,
        "rewards": ["+survival", "joint_limits"],
        "start_sampler": "library",
        "ground_slope": 5,
        "ground_steps": 0.03,
        "enable_rand_perturbs": True,
        "perturb_time_min": 0.2,
        "enable_rand_rot_reset": True,
        "timer_type": "exp",
        "time_lim_min": 0.3,
    },
    "robot": {"model_files": ROOT / "tests/stored/version_2/policies/robot.pt", "engine": "simd"},
}


def untrained(env, scale=0.01, **keys):
    agent = AgentSettings(actor_layers=(40, 13), actor_output_scale=scale, **keys)
    model, rng = Model.untrained(env.spec, agent, 0), np.random.default_rng(0)
    for norm in model.observation_norm, model.action_norm:
        norm.set(rng.normal(0, 0.02, len(norm.offset)), rng.uniform(0.5, 2, len(norm.offset)))
    return LocalInference(model)


def rolled_out(env, inference, noise):
    layout, (count, steps, _) = RowLayout(env.spec), noise.shape
    rows, done = np.zeros((count, steps, 2, layout.width), "f4"), np.zeros((count, steps), "i1")
    rows[:, :, 0, layout.action] = noise
    trajectory = Trajectory(rows, done, layout.action.start, layout.reward)
    return layout, rows, done, env.roll_out(inference.perceptron()[0], trajectory)


@pytest.mark.parametrize("name", SCENES)
def test_the_compiled_loop_gives_what_the_python_loop_does_with_its_actions(name):
    # What adapts to failures is shared, and blocks reach it in another order in the two loops.
    count = WIDTH - 1 if name in ("everything", "walk") else 2 * WIDTH + 3
    keys = SCENES[name] | ({"hard_start_share": 0, "helping_share": 0} if count > WIDTH else {})
    compiled, stepped = (kinemimic.make_env(count, rand_seed=3, **keys) for _ in range(2))
    for env in compiled, stepped:
        env.anneal(0, 0.25)
    inference, everyone = untrained(compiled), np.arange(count)
    noise = np.random.default_rng(0).normal(0, 0.2, (count, 70, compiled.spec.action_size))
    compiled.reset()
    layout, rows, done, totals = rolled_out(compiled, inference, noise)
    assert (done != Done.RUNNING).sum() > count / 2

    seen, sums = stepped.reset(), dict.fromkeys(totals.metrics, 0.0)
    for turn, (met, led_to) in enumerate(rows.transpose(1, 2, 0, 3)):
        groups = stepped.observe_groups(everyone)
        np.testing.assert_allclose(
            met[:, : layout.action.start], np.hstack([seen, *groups.values()])
        )
        means = inference.infer("policy", seen).means
        np.testing.assert_allclose(met[:, layout.action], means + noise[:, turn], atol=1e-5)
        step = stepped.step(met[:, layout.action])
        np.testing.assert_allclose(met[:, layout.reward], step.rewards, rtol=1e-6)
        assert np.array_equal(done[:, turn], step.done)
        seen, ended = step.observations, np.flatnonzero(step.done)
        last = np.hstack([seen, *step.groups.values()])
        np.testing.assert_allclose(led_to[ended, : layout.action.start], last[ended])
        seen[ended] = stepped.reset(ended)
        sums = {key: total + step.metrics[key].sum() for key, total in sums.items()}
    np.testing.assert_allclose(led_to[:, : layout.action.start], last)
    np.testing.assert_allclose(compiled.state.pose, stepped.state.pose)
    assert totals.metrics == pytest.approx(sums)


@pytest.mark.parametrize("activation", ["relu", "leaky_relu", "elu", "silu"])
def test_the_compiled_actor_is_the_models(activation):
    env = kinemimic.make_env(5, rand_seed=0, **WALK)
    inference, seen = untrained(env, 0.3, activation=activation), env.reset()
    layout, rows, *_ = rolled_out(env, inference, np.zeros((5, 1, 28)))
    wanted = inference.model.mean_actions(torch.from_numpy(seen)).detach().numpy()
    assert np.abs(wanted).max() > 0.1
    np.testing.assert_allclose(rows[:, 0, 0, layout.action], wanted, atol=1e-5)


def test_an_actor_stores_the_probabilities_and_the_sums_of_what_it_rolled_out():
    env = kinemimic.make_env(9, rand_seed=0, time_lim_min=0.2, time_lim_max=0.2, **WALK)
    inference, work = untrained(env), Workload({"search": Batches([9], 8)}, {}, (0,))
    actor = Actor(lambda *_: env, inference, work, np.random.default_rng(0), timer := PhaseTimer())
    env.step = None  # which the compiled loop does not call
    for ended in 9, 9, 18:  # episodes of 6 steps
        order = Command(Order.ITERATE, Stage.TRAIN, Exploration(1, 1, 0.1))
        (segments,), sums = actor.collect(order)
        assert (sums["episodes"], sums["episode_steps"], sums["steps"]) == (ended, 6 * ended, 72)
    layout, model = RowLayout(env.spec), inference.model
    rows = torch.from_numpy(segments.rows[segments.flags & Flag.END == 0])
    means = model.mean_actions(rows[:, layout.inputs])
    again = model.log_probabilities(means, rows[:, layout.action], rows[:, layout.temperature])
    np.testing.assert_allclose(again.detach(), rows[:, layout.log_probability], atol=1e-2)
    assert sums["reward"] == pytest.approx(rows[:, layout.reward].sum())
    assert timer.take()["simulate"] > 0


@pytest.mark.parametrize(
    "keys",
    [
        {"engine": "pybullet"},
        {"motion_file": "data/datasets/humanoid3d_walk_run_spinkick.txt"},
        {"scene": "heading_amp"},
    ],
)
def test_what_needs_python_keeps_its_loop(keys):
    assert not kinemimic.make_env(1, **WALK | keys).can_roll_out


@pytest.mark.parametrize("hook", ["start", "observe", "targets", "before_step", "advance"])
def test_a_task_that_overrides_a_hook_keeps_the_python_loop(hook):
    scene, inherited = kinemimic.make_env(1, **WALK).scene, getattr(Tracking, hook)
    own = type("Own", (Tracking,), {hook: lambda *arguments: inherited(*arguments)})
    assert own(scene, 1, "train").loop is None
    assert type("Plain", (Tracking,), {})(scene, 1, "train").loop


@pytest.mark.parametrize("hook", ["step", "reset"])
def test_an_environment_that_overrides_a_hook_keeps_the_python_loop(hook):
    scene, inherited = kinemimic.make_env(1, **WALK).scene, getattr(CharacterEnv, hook)
    own = type("Own", (CharacterEnv,), {hook: lambda *arguments: inherited(*arguments)})
    assert not own(scene, 1).can_roll_out
    assert type("Plain", (CharacterEnv,), {})(scene, 1).can_roll_out


def play(env, actions):
    steps = [env.step(each) for each in actions]
    return np.hstack([np.column_stack([s.observations, s.rewards, s.done]) for s in steps])


SNAPPED = {
    # The pushes' sizes are shared, and go on adapting.
    "everything": SCENES["everything"] | {"events": EVERY_EVENT[:-1]},
    "robot": SCENES["robot"],
    "sequence": WALK | {"motion_file": "data/datasets/humanoid3d_skills.txt", "mode": "play"},
    "dribble": WALK | {"scene": "dribble_amp", "mode": "test"},
}


@pytest.mark.parametrize("name", SNAPPED)
def test_a_snapshot_goes_on_in_other_characters_exactly_as_it_did_and_leaves_the_rest(name):
    count, ids, others = 2 * WIDTH + 3, np.array([1, WIDTH + 2]), np.array([2 * WIDTH + 1, 4])
    env, twin = (kinemimic.make_env(count, rand_seed=0, **SNAPPED[name]) for _ in range(2))
    turns = np.random.default_rng(0).normal(0, 0.1, (22, 1, env.spec.action_size))
    actions = turns.repeat(count, axis=1)
    for each in env, twin:
        each.reset()
        play(each, actions[:6])
        each.push(ids, 1, np.array([90.0, 0, 0]), 0.1)
        seen = each.step(actions[6]).observations
    snapshot = env.snapshot(ids)
    first, _ = play(env, actions[7:14]), play(twin, actions[7:14])
    assert np.array_equal(env.restore(snapshot, others), seen[ids])
    again, untouched = play(env, actions[7:14]), play(twin, actions[7:14])
    assert np.array_equal(again[others], first[ids])
    assert np.array_equal(np.delete(again, others, 0), np.delete(untouched, others, 0))


@pytest.mark.parametrize("engine", ["pybullet", "mujoco"])
def test_one_characters_snapshot_fills_a_batch_on_a_library_too(engine):
    one, many = (kinemimic.make_env(n, "test", **WALK | {"engine": engine}) for n in (1, 3))
    one.reset(start_time=0.3)
    play(one, np.zeros((4, 1, 28)))
    many.restore(one.snapshot())
    play(one, np.zeros((2, 1, 28))), play(many, np.zeros((2, 3, 28)))
    np.testing.assert_allclose(many.state.pose, one.state.pose[[0, 0, 0]], atol=0.01)


def test_a_snapshot_that_does_not_fit_is_refused_and_so_is_a_copy():
    env, other = (kinemimic.make_env(3, **SCENES[name]) for name in ("walk", "robot"))
    for snapshot in other.snapshot(), env.snapshot(np.arange(2)):
        with pytest.raises(ValueError, match="another scene, or of another number"):
            env.restore(snapshot)
    with pytest.raises(TypeError, match="use its snapshot"):
        copy.deepcopy(env)
