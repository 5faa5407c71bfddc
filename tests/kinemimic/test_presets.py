"""One configuration, whichever way a run or an environment is begun."""

import shutil
from contextlib import closing

import gymnasium
import numpy as np
import pytest
import torch
import yaml

import kinemimic
from env.formats.motion_file import write_clip
from env.motion.clips import Clip
from kinemimic.cli import main
from kinemimic.config import keys, presets, resources
from kinemimic.config.runs import make_setup
from kinemimic.config.settings import TRAIN_GROUPS, PresetSettings
from tests import robots
from tests.configs import from_keys
from tests.takes import play

pytestmark = pytest.mark.usefixtures("unplotted")

WALK = "data/motions/humanoid3d_walk.txt"
GENERAL = "data/policies/humanoid3d_general.pt"
OF_A_LAUNCH = {"output_path", "model_files", "motion_file", "character_files", "agent_files"}


@pytest.fixture(scope="module")
def cases(tmp_path_factory, humanoid, stock_clip):
    """By preset, keys that lead to it."""
    folder = tmp_path_factory.mktemp("clips")
    poses = play(humanoid, stock_clip("walk"), 5.1)
    write_clip(folder / "long.txt", Clip("long", np.full(len(poses), 1 / 60), poses, loops=False))
    model = robots.write_biped(folder)
    np.savetxt(folder / "bow.csv", robots.as_csv_rows(robots.bowing(model, 20)), delimiter=",")
    (folder / "bows").mkdir()
    for name in "ab":
        shutil.copy(folder / "bow.csv", folder / f"bows/{name}.csv")
    robot = {"character_files": model, "motion_file": folder / "bow.csv"}
    return {
        "skill": {"arg_file": "args/train_humanoid3d_kick_args.txt"},
        "long": {"motion_file": folder / "long.txt"},
        "rough": {"arg_file": "args/train_humanoid3d_walk_rough_args.txt"},
        "library": {
            "motion_file": "data/datasets/humanoid3d_walk_run_spinkick.txt",
            "library": True,
        },
        "robot": robot,
        "robot_library": robot | {"library": True, "motion_file": folder / "bows"},
        "amp": {"arg_file": "args/train_amp_humanoid3d_walk_args.txt"},
    }


def settings(scene):
    return scene.character, scene.physics, scene.episode, scene.task


def resolved(**given):
    return make_setup(from_keys(given)).config


def without(config, names):
    return {key: value for key, value in config.items() if key not in names}


@pytest.mark.parametrize(
    "name", ["skill", "long", "rough", "library", "robot", "robot_library", "amp"]
)
def test_every_entry_point_resolves_a_clip_to_the_same_settings(cases, name, tmp_path):
    given = cases[name]
    setup = make_setup(from_keys(given))
    assert setup.config["preset"] == name
    preset = presets.with_section(presets.read(name), setup.agent.algorithm)
    own = setup.config | {"foot_damping": None}
    for key, value in preset.items():  # a list that starts with + only adds to another
        adds = isinstance(value, list) and str(value[0]).startswith("+")
        assert {each.lstrip("+") for each in value} < set(own[key]) if adds else own[key] == value

    with closing(kinemimic.make_env(**given)) as env:
        assert settings(env.scene) == settings(setup.scene)
    with closing(gymnasium.make("kinemimic.gym:Kinemimic-v0", **given)) as env:
        assert settings(env.unwrapped._vector.batch.scene) == settings(setup.scene)
    stock = f"data/agents/{'amp' if name == 'amp' else 'first_order'}.yaml"
    assert resolved(**given, agent_files=stock) == setup.config | {"agent_files": stock}
    assert resolved(**given, preset=name.upper()) == setup.config

    result = kinemimic.train(**given, output_path=tmp_path, max_samples=1, test_episodes=1)
    written = yaml.safe_load((tmp_path / "config.yaml").read_text())
    own = {"output_path", "max_samples", "test_episodes", "rand_seed", "config_version"}
    assert without(written, own) == without(setup.config, own)
    policy = kinemimic.load_policy(result.model_file)
    assert settings(policy.scene) == settings(setup.scene)
    assert without(policy.config, {*own, *OF_A_LAUNCH, "teacher_file"}).items() <= written.items()
    assert policy.config.keys() == setup.config.keys()

    warm = make_setup(from_keys({"model_files": result.model_file}))
    assert settings(warm.scene) == settings(setup.scene)
    assert (warm.agent, warm.config["preset"]) == (setup.agent, name)


def test_the_defaults_teach_the_humanoid_to_walk_from_nothing(tmp_path):
    saved = []

    def note_the_saved_policy(_, row, progress):
        if (path := tmp_path / "agent0_model.pt").exists():
            saved.append(torch.load(path)["training"])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kinemimic.training.progress.Progress.show", note_the_saved_policy)
        result = kinemimic.train(
            motion_file=WALK, max_samples=400_000, rand_seed=1, output_path=tmp_path
        )
    score = kinemimic.evaluate(kinemimic.load_policy(result.model_file), episodes=8)
    assert score.engine == "pybullet" and score.untrained_return < 0.2
    assert score.normalized_return > 0.85 and score.survival_rate >= 0.875
    # Under a budget too, the skill is on the disk before the end.
    assert any(each.get("probe_return", 0) > 0.8 and each["samples"] < 400_000 for each in saved)


def test_the_shipped_backflip_flips_in_the_environment_of_its_arg_file():
    policy = kinemimic.load_policy("data/policies/humanoid3d_backflip.pt")
    keys = {"arg_file": "args/train_humanoid3d_backflip_args.txt", "engine": "simd"}
    with closing(kinemimic.make_env(16, "test", rand_seed=0, **keys)) as env:
        observations, rewards = env.reset(), []
        for _ in range(120):
            step = env.step(policy.act(observations))
            observations = step.observations
            rewards.append(step.rewards)
    assert np.mean(rewards) > 0.8


@pytest.mark.parametrize(
    ("given", "algorithm"),
    [
        ({}, "first_order"),
        ({"recurrent_size": 8}, "ppo"),
        ({"preset": "deepmimic"}, "ppo"),
        ({"scene": "imitate_amp"}, "amp"),
    ],
)
def test_tracking_learns_through_the_dynamics_where_it_can(given, algorithm):
    assert resolved(motion_file=WALK, **given)["algorithm"] == algorithm


def test_an_algorithm_gets_its_own_section_of_a_preset(cases):
    names = "discount", "td_lambda", "helping_share", "actor_stepsize"
    own, ppo = (resolved(**cases["long"], algorithm=each) for each in ("first_order", "ppo"))
    assert [own[name] for name in names] == [0.97, 0.9, 0, 7e-3]
    assert [ppo[name] for name in names] == [0.98, 0.5, 0.6, 8e-4]


def test_the_preset_is_named_and_can_be_overridden(cases, capsys):
    words = ["--motion_file", str(cases["long"]["motion_file"]), "--dry_run", "true"]
    assert main(words) == 0 and "Preset: long" in capsys.readouterr().err
    assert main([*words, "--preset", "skill"]) == 0 and "Preset: skill" in capsys.readouterr().err
    assert main([*words, "--preset", "../agents/ppo"]) == 2
    assert "amp, deepmimic, finetune" in capsys.readouterr().err
    assert resolved(**cases["long"], preset="skill")["observation_layout"] == "tracking"


@pytest.mark.parametrize("name", presets.files())
def test_a_preset_holds_only_keys_and_the_help_names_it(name):
    for algorithm in presets.SECTIONS:
        preset = presets.with_section(presets.read(name), algorithm)
        assert preset.keys() <= keys.fields_of(TRAIN_GROUPS).keys()
    assert name in PresetSettings.model_fields["preset"].description


def test_a_preset_of_the_users_is_checked_and_its_policy_does_not_need_it(tmp_path, monkeypatch):
    path, keys = tmp_path / "mine.yaml", {"motion_file": WALK, "preset": "mine"}
    with monkeypatch.context() as patch:
        patch.setattr(presets, "files", lambda: {"mine": path})
        for text, fault in (
            ("discont: 0.9", "discont"),
            ("[", "key: value"),
            ("epochs: 0", "epochs"),
        ):
            path.write_text(text)
            with pytest.raises(kinemimic.InputError, match=fault):
                resolved(**keys)
        path.write_text("td_lambda: 0.3")
        kinemimic.train(**keys, max_samples=1, test_episodes=1, output_path=tmp_path / "run")
    assert kinemimic.load_policy(tmp_path / "run").config["preset"] == "mine"
    assert resolved(model_files=tmp_path / "run")["td_lambda"] == 0.3


def test_one_line_of_an_agent_file_changes_one_setting(cases, tmp_path):
    path = shutil.copy(resources.find("data/agents/first_order.yaml"), tmp_path)
    with open(path, "a") as file:
        file.write("epochs: 2\n")
    changed = resolved(**cases["long"], agent_files=path)
    assert changed == resolved(**cases["long"]) | {"epochs": 2, "agent_files": path}


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    keys = {"discount": 0.9, "td_lambda": 0.6, "smoothness": 0.5, "batch_size": 256}
    folder = tmp_path_factory.mktemp("tuned")
    kinemimic.train(motion_file=WALK, output_path=folder, max_samples=1, test_episodes=1, **keys)
    return folder, keys


def test_a_warm_start_keeps_its_agent_under_the_keys_given(tuned):
    folder, own = tuned
    assert own.items() <= resolved(model_files=folder).items()
    config = resolved(model_files=folder, td_lambda=0.7, agent_files="data/agents/first_order.yaml")
    assert (own | {"td_lambda": 0.7}).items() <= config.items()
    other = resolved(model_files=folder, algorithm="reinforce")
    assert (other["discount"], other["batch_size"]) == (0.9, 8192)


def test_another_preset_replaces_a_policys_own_but_for_what_its_weights_rely_on(tuned):
    config = resolved(model_files=tuned[0], preset="long")
    assert (config["helping_share"], config["balance_weight"]) == (0, 0.3)
    assert (config["noise_end"], config["smoothness"]) == (0.06, 1.0)
    assert (config["observation_layout"], config["late_contacts"]) == ("tracking", False)


def test_an_older_policy_starts_a_run_with_its_discount_and_its_clips_preset():
    config = resolved(model_files="tests/stored/version_2/walk_and_jab.pt")
    # The discount is its critic's, and not the preset's.
    assert (config["preset"], config["discount"], config["smoothness"]) == ("long", 0.98, 1.0)


def test_a_librarys_policy_starts_a_new_run_on_one_clip(cases, tmp_path):
    config = resolved(model_files=GENERAL, motion_file=WALK)
    assert (config["preset"], config["library"], config["start_offset"]) == (
        "finetune",
        False,
        0.03,
    )
    assert (config["action_layout"], config["planting_weight"]) == ("reference_offset", 2)
    assert resolved(model_files=GENERAL)["preset"] == "finetune"  # a copy holds one clip
    with closing(kinemimic.make_env(model_files=GENERAL, motion_file=WALK)) as env:
        assert env.scene.task.model_dump(mode="json").items() <= config.items()

    kinemimic.train(**cases["robot_library"], output_path=tmp_path, max_samples=1, test_episodes=1)
    new = resolved(model_files=tmp_path, motion_file=cases["robot"]["motion_file"])
    fresh = resolved(**cases["robot"], preset="robot_finetune")
    kept = {"activation", "actor_layers", "dynamics_layers", "observation_layout", *OF_A_LAUNCH}
    assert without(new, kept) == without(fresh, kept)  # but for the policy's networks


@pytest.mark.parametrize(("damping", "kd"), [(None, 4), ("none", 40), (0.05, 20), (0.5, 40)])
def test_foot_damping_acts_on_the_characters_own_gains(tuned, damping, kd):
    for path in (tuned[0], "data/policies/humanoid3d_walk.pt"):
        character = kinemimic.load_policy(path, foot_damping=damping).scene.character
        assert [character.joints[body].kd for body in (4, 5, 11)] == pytest.approx([50, kd, kd])


def test_sturdiness_off_simd_is_said_to_have_no_effect(capsys):
    words = ["--motion_file", WALK, "--dry_run", "true", "--pretrain_engine", "none"]
    assert main(words) == 0 and "--sturdiness" not in capsys.readouterr().err
    assert main([*words, "--sturdiness", "1"]) == 0
    assert "--sturdiness has no effect" in capsys.readouterr().err
