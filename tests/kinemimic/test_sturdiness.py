"""Hardening, the push curve, and uneven ground as a user meets them."""

import json
import re

import numpy as np
import pytest
from PIL import Image

import kinemimic
from env import terrain
from env.environment import CharacterEnv
from env.formats.gltf_file import GltfFile
from env.math import rotation
from env.mdp.terms import EVENTS, hooks
from kinemimic.cli import main
from kinemimic.config.runs import make_setup
from kinemimic.evaluation import push_curve
from kinemimic.viewer.renderer import Renderer
from tests.configs import from_keys
from tests.processes import ROOT
from tests.tasks import next_wrenches

WALK, ROUGH = (f"data/policies/humanoid3d_{name}.pt" for name in ("walk", "walk_rough"))


def plan(**keys):
    return make_setup(from_keys({"motion_file": "data/motions/humanoid3d_walk.txt", **keys}))


@pytest.mark.parametrize(
    ("keys", "millions"),
    [
        ({}, 1.2),
        ({"algorithm": "ppo"}, 5),
        ({"sturdiness": 0}, 0),
        ({"sturdiness": 0.4}, 0.48),
        ({"max_minutes": 1}, 1.2),  # the schedule decides if there is room for it
        ({"algorithm": "awr"}, 0),
        ({"motion_file": "data/motions/humanoid3d_roll.txt"}, 1.2),
        ({"motion_file": "data/motions/humanoid3d_getup_faceup.txt"}, 0),  # no fall, and no loop
    ],
)
def test_a_new_run_is_hardened_unless_that_would_teach_nothing(keys, millions):
    assert sum(p.samples for p in plan(**keys).phases if p.when == "holds") == millions * 10**6


def test_only_hardening_pushes_and_varies_the_physics():
    setup = plan()
    for purpose, is_hard in ("search", False), ("probe", False), ("hardening", True):
        env = setup.make_env(purpose, 64)
        env.reset()
        assert any(next_wrenches(env.task).any() for _ in range(40)) == is_hard
        assert (np.ptp(env.engine.state.factors) > 0) == is_hard


@pytest.mark.parametrize(("strength", "ahead"), [(1.0, 3.0), (0.2, 1.0)])
def test_pushes_grow_in_each_direction_to_what_is_survived(strength, ahead):
    """The character here falls under over 3 m/s along the clip, or 1 m/s in any other direction."""
    env = plan(sturdiness=strength, stray_angle="none").make_env("hardening", 512)
    env.rng, task = np.random.default_rng(0), env.task
    context, reference, given = task.context, task.reference, np.zeros((512, 3))
    learning = context.program(hooks(context, [(EVENTS["adaptive_pushes"], 1.0)], "after_step"))
    context["progress"][0], failed = 0.0, np.ones(512, bool)
    for _ in range(5000):
        task.start(np.flatnonzero(failed), np.random.default_rng(0))
        context.state.pushes[failed], given[failed] = 0, 0
        reference.turns[:] = rotation.about_y(np.pi / 2)  # the clip's +X is now -Z
        reference.times += 1 / 30
        forces = next_wrenches(task)[:, :3]
        given = (given + forces / 30 / 45) * (np.abs(forces).max(axis=1, keepdims=True) > 0.1)
        sizes = np.linalg.norm(given, axis=1)
        context["failed"][:] = failed = sizes > np.where(-given[:, 2] > 0.92 * sizes, 3.0, 1.0)
        learning.run()
    assert ahead <= np.median(context["push_sizes"][:, 0]) < 1.35 * ahead
    others = np.median(context["push_sizes"][:, 1:], axis=0)
    assert np.median(others) == pytest.approx(1.1, abs=0.2) and others.max() < 1.5


def test_a_run_goes_through_hardening_and_keeps_both_policies(tmp_path, capsys):
    keys = {"noise_start": 0.03, "target_kl": 0.01, "actor_stepsize": 1e-5, "batch_size": 2048}
    result = kinemimic.train(
        model_files=WALK,
        engine="simd",
        search_samples=40_000,
        sturdiness=1,
        test_share=1,
        output_path=tmp_path,
        rand_seed=0,
        **keys,
    )
    assert result.ending == "converged" and result.other_model_file.name == "agent0_tracking.pt"
    kinds = (kinemimic.load_policy(each).training for each in (tmp_path, result.other_model_file))
    assert [each.get("is_hardened") for each in kinds] == [True, None]
    assert main(["logs", str(tmp_path)]) == 0
    summary = capsys.readouterr().out
    assert "hardening from" in summary and "since the skill is learned" in summary
    assert re.search(f"saved +the robust policy .* score {result.normalized_return:.3f}", summary)


def test_the_curves_figure_is_where_survival_first_drops_under_90_percent(monkeypatch):
    def survivors(_, force):
        limits = np.linspace(205, 585, 20) if not force[2] else np.full(20, -1)
        return (limits > force.sum()) | (force[0] == 400)  # chaos spares some at a larger force

    monkeypatch.setattr(push_curve, "survivors", survivors)
    forward, sideways = push_curve.curves(kinemimic.load_policy(WALK)).values()
    assert (forward.survived_newtons, sideways.survived_newtons) == (240, 0)
    assert dict(zip(forward.newtons, forward.survival, strict=True))[300] == 0.75


def test_each_phase_gets_the_whole_impulse_once_at_its_own_time(monkeypatch):
    policy, given, step = kinemimic.load_policy(WALK, engine="simd"), [], CharacterEnv.step

    def spied(env, actions):
        pushes, phases = env.context.state.pushes, env.task.reference.phases(np.arange(20))
        assert not pushes[:, 1:].any()
        given.append((phases, pushes[:, 0, 2] * np.minimum(pushes[:, 0, 3], 1 / 30)))
        return step(env, actions)

    monkeypatch.setattr(CharacterEnv, "step", spied)
    assert push_curve.survivors(policy, np.array([0, 0, 100.0])).all()
    for env, (phases, impulses) in enumerate(np.transpose(given)):
        assert (phases[impulses > 0][0], impulses.sum()) == pytest.approx(((env + 0.5) / 20, 20))


def test_eval_gives_the_curve_as_figures_and_a_picture(capsys, tmp_path):
    words = ["eval", "--model_files", WALK, "--engine", "simd", "--episodes", "1", "--json"]
    assert main([*words, "--push_curve", "true", "--push_plot", str(tmp_path / "a.png")]) == 0
    curves = json.loads(capsys.readouterr().out)["push_curve"]
    assert curves["forward"]["survived_newtons"] >= 240 and curves["forward"]["survival"][-1] <= 0.1
    assert Image.open(tmp_path / "a.png").size == (720, 432)


@pytest.mark.parametrize("slope", [-10, 10])
def test_the_rough_walk_is_exported_on_its_ground(tmp_path, capsys, slope):
    words = "--model_files", ROUGH, "--ground_slope", str(slope), "--ground_steps", "0.03"
    assert (
        main(["export", *words, "--seconds", "4", "--out", str(tmp_path / "a.glb"), "--json"]) == 0
    )
    assert json.loads(capsys.readouterr().out)["fell_at"] is None
    file = GltfFile(tmp_path / "a.glb")
    x, y, _ = file.numbers(file.json["animations"][0]["samplers"][0]["output"], "VEC3")[-1]
    assert x > 3.2 and y == pytest.approx(0.85 + x * np.tan(np.radians(slope)), abs=0.1)
    mesh = next(mesh for mesh in file.json["meshes"] if mesh["name"] == "ground")
    corners = file.numbers(mesh["primitives"][0]["attributes"]["POSITION"], "VEC3")
    assert corners[:, 0].max() > x + 2
    assert np.polyfit(*corners.T[:2], 1)[0] == pytest.approx(np.tan(np.radians(slope)), abs=0.01)


def test_a_picture_is_the_same_anywhere_on_a_slope_and_shows_steps(humanoid):
    renderer, pose = Renderer(humanoid, 96, 72), humanoid.rest_pose()
    pose[1], row = 0.9, np.array([np.radians(30), 0, 0, 0])
    here = renderer.render(pose, ground=row).astype(int)
    stepped = renderer.render(pose, ground=row + np.array([0, 0.2, 0, 0]))
    pose[:2] += 50 * np.cos(row[terrain.SLOPE]), 25
    assert np.abs(renderer.render(pose, ground=row) - here).mean() < 0.1
    assert np.abs(stepped - here).mean() > 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("eval --ground_slope 46", "--ground_slope"),
        ("play --dry_run true --ground_slope -45.5", "--ground_slope"),
        ("export --out a.glb --ground_steps 1", "higher than the character's legs"),
        ("export --out a.glb --ground_slope 3 --rig README.md", "--rig"),
        ("eval --push_curve true --push_plot a.txt", "must end in .png"),
    ],
)
def test_bad_input_exits_2(capsys, monkeypatch, words, message):
    monkeypatch.chdir(ROOT)
    assert main([*words.split(), "--model_files", WALK]) == 2
    assert message in capsys.readouterr().err


def test_only_a_new_run_on_uneven_ground_observes_it():
    assert (
        plan(ground_slope=5).spec.observation_size == plan(ground_steps=0.1).spec.observation_size
    )
    assert plan(ground_slope=5).scene.task.observe_ground and not plan().scene.task.observe_ground
    assert not plan(ground_slope=5, model_files=WALK).scene.task.observe_ground


def test_a_policy_file_gives_its_clips():
    assert [clip.name for clip in plan(motion_file=WALK).scene.clips] == ["humanoid3d_walk"]
