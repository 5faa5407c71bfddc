import runpy
from contextlib import closing

import numpy as np
import pytest
import torch
import yaml
from pydantic import create_model

import kinemimic
from env.mdp.terms import EVENTS, OBSERVATIONS, REWARDS
from env.tasks import TASKS
from kinemimic.cli import main
from kinemimic.config.runs import make_setup
from learning.algorithms import ALGORITHMS
from tests.configs import from_words
from tests.processes import ROOT, python

pytestmark = pytest.mark.usefixtures("unplotted")

WALK = {"arg_file": "args/train_humanoid3d_walk_args.txt"}
TINY = {"batch_size": 64, "init_samples": 64, "pretrain_iterations": 0, "max_samples": 192}
TINY |= {"actor_layers": [8], "critic_layers": [8], "test_episodes": 1, "pretrain_engine": "none"}


@pytest.fixture
def example():
    """Runs an example's top level, and afterwards forgets what it registered."""
    saved = [
        (registry, dict(registry))
        for registry in (TASKS, REWARDS, OBSERVATIONS, EVENTS, ALGORITHMS)
    ]
    yield lambda name: runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    for registry, entries in saved:
        registry.clear()
        registry.update(entries)


def test_the_package_and_help_load_nothing_heavy():
    code = (
        "import sys, kinemimic.cli as c; c.main(['--help']); print(*sys.modules, file=sys.stderr)"
    )
    modules = python("-c", code).stderr.split()
    assert "kinemimic.cli" in modules and not {"torch", "numba", "gymnasium"} & set(modules)


def test_every_public_name_exists():
    names = [getattr(kinemimic, name).__name__ for name in kinemimic.__all__]
    assert [name.replace("Tracking", "Imitate") for name in names] == dir(kinemimic)


def test_train_load_act_and_evaluate(example, tmp_path, capsys):
    assert example("train_and_act")["main"](output_path=tmp_path, **TINY) > 1
    assert "episodes=4" in capsys.readouterr().out


def test_the_reward_term_counts_in_training_alone(example):
    example("terms")
    rewards = {}
    for mode, terms in (("train", []), ("test", ["head_height"]), ("train", ["head_height"])):
        keys = {"extra_rewards": terms, "rand_seed": 0, "balance_weight": 0, **WALK}
        keys |= {"start_offset": 0, "planting_weight": 0}
        with closing(kinemimic.make_env(2, mode, **keys)) as env:
            env.reset(start_time=0.4)
            step = env.step(np.zeros((2, 28)))
        rewards[mode, bool(terms)] = step.rewards
    plain = rewards["train", False]
    assert rewards["test", True] == pytest.approx(plain)
    assert step.rewards == pytest.approx((plain + step.metrics["reward_head_height"] / 4) / 1.25)


def test_a_users_terms_train_by_three_keys_and_their_policy_loads(example, tmp_path):
    keys = example("terms")["KEYS"]
    result = kinemimic.train(**WALK, **TINY, **keys, output_path=tmp_path)
    assert kinemimic.load_policy(result.model_file).observation_size == 143
    assert "Reward_Head_Height" in (tmp_path / "agent0_log.txt").read_text()
    env = kinemimic.make_env(64, rand_seed=0, **WALK | keys | {"engine": "simd"})
    env.reset()
    for _ in range(5):
        step = env.step(np.zeros((64, 28)))
    wanted = env.state.body_velocities[:, 2, 1] - env.task.reference.state.body_velocities[:, 2, 1]
    assert step.observations[:, -1] == pytest.approx(wanted, abs=1e-5)
    assert env.context.state.pushes[:, 2, 2].any() and not env.can_roll_out
    del OBSERVATIONS["head_speed"]
    with pytest.raises(kinemimic.InputError, match="observation_layout head_speed is not"):
        kinemimic.evaluate(kinemimic.load_policy(result.model_file))


@pytest.mark.parametrize(
    ("kind", "term"),
    [
        ("reward", lambda state, _: state.pose[:, :1]),
        ("reward", lambda state, _: 0.5),
        ("reward", lambda state, _: None),
        ("observation", lambda state, _: state.pose[:, 1]),
        ("observation", lambda state, _: state.pose[0]),
        ("observation", lambda state, _: state.body_positions),
    ],
)
def test_a_term_of_the_wrong_shape_is_named(example, kind, term):
    if kind == "reward":
        kinemimic.register_reward("odd", term, 1.0)
    else:
        kinemimic.register_observation("odd", term)
    keys = {"rewards": ["+odd"]} if kind == "reward" else {"observation_layout": "+odd"}
    with pytest.raises(kinemimic.InputError, match=r"the term odd gave .* for each character"):
        env = kinemimic.make_env(3, **WALK | keys)
        env.reset()
        env.step(np.zeros((3, 28)))


def test_a_list_with_a_plus_goes_on_from_the_presets_and_any_other_replaces_it():
    def task(**keys):
        return kinemimic.make_env(**WALK | keys).task

    added = task(preset="library", events=["+action_delay=2", "physics=0", "root_pushes"])
    assert [(name, number) for name, _, number in added.events] == [
        *(
            ("start_offset", None),
            ("body_shapes", None),
            ("root_pushes", None),
            ("action_delay", 2.0),
        )
    ]
    assert task(rewards=["pose", "com=3"]).metric_names[:2] == ["reward_pose", "reward_com"]
    assert task(observation_layout="body+phase").observations[-2:] == ["clearances", "phase"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"events": ["+wind"]}, "--events wind is not supported; the choices are"),
        ({"events": ["physics=much"]}, "--events physics=much: expected a number"),
        ({"rewards": ["+pose=-1"]}, "--rewards pose=-1: expected a number"),
        ({"rewards": ["+balance=2"]}, "it takes no number but 0"),
        ({"rewards": ["balance"]}, "needs a term that has a weight"),
        ({"terminations": ["fall"]}, "--terminations fall is not supported"),
    ],
)
def test_a_list_that_cannot_be_followed_is_refused(keys, message):
    with pytest.raises(kinemimic.InputError, match=message):
        kinemimic.make_env(**WALK | keys)


def test_the_task_and_the_algorithm_train(example, tmp_path):
    example("task"), example("algorithm")
    keys = {"scene": "corridor", "algorithm": "imitate_the_best", "rand_seed": 3}
    keys |= {"corridor_width": 1.1, "expectile": 0.6, "output_path": tmp_path}
    policy = kinemimic.load_policy(kinemimic.train(**WALK, **TINY, **keys).model_file)
    with closing(kinemimic.make_env(**WALK)) as plain:
        assert policy.observation_size == plain.spec.observation_size + 1
    with closing(kinemimic.make_env(2, model_files=tmp_path)) as env:
        env.reset()
        state = env.state
        state.pose[:, 2] = 0.52, 0.6
        assert env.task.advance(state, np.zeros(2, bool)).failed.tolist() == [False, True]
        assert env.task.observe_groups(state, np.arange(2))["critic"][0] == pytest.approx(
            [1.07, 0.03]
        )
    header, *_, last = map(str.split, (tmp_path / "agent0_log.txt").read_text().splitlines())
    row = dict(zip(header, last, strict=True))
    assert row["Clip_Frac"] == "nan" and np.isfinite(float(row["Adv_Mean"]))  # not PPO's

    model = policy.model
    assert model.critic[0].in_features == model.actor[0].in_features + 2
    assert model.norm("critic").offset.sum().item() == pytest.approx(-1.1, abs=1e-4)
    latest = torch.load(max(tmp_path.glob("checkpoints/*")))["server"]["model"]
    assert latest["bar.0.bias"].any() and "bar.0.bias" in model.state_dict()  # it starts at 0
    assert kinemimic.train(output_path=tmp_path, resume=True, max_samples=256).samples == 256
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["expectile"] == 0.6

    assert main(["export", "--model_files", str(tmp_path), "--out", str(tmp_path / "a.onnx")]) == 0
    inputs = np.full((1, policy.observation_size), 0.1)
    ours, exported = (
        kinemimic.load_policy(path).inference.infer("critic", inputs).means
        for path in (tmp_path, tmp_path / "a.onnx")
    )
    assert exported == pytest.approx(ours, abs=1e-6)


def test_a_registered_key_is_a_key_like_any_other(example, tmp_path, capsys):
    example("task"), example("algorithm")
    assert main(["train", "--help", "all"]) == 0
    shown = capsys.readouterr().out
    assert "With --scene corridor:\n  --corridor_width (1.0)\n      Metres between" in shown
    assert "With --algorithm imitate_the_best:\n  --expectile (0.7)" in shown
    (tmp_path / "a.yaml").write_text("algorithm: Imitate_The_Best\nexpectile: 0.9")
    words = ["--arg_file", WALK["arg_file"], "--agent_files", str(tmp_path / "a.yaml")]
    assert make_setup(from_words(words)).agent.expectile == 0.9
    assert main([*words, "--expectile", "2"]) == 2
    assert "--expectile 2: Input should be less than 1" in capsys.readouterr().err
    assert main([*words, "--corridor_width", "2", "--ratio_clip", "0.1", "--dry_run"]) == 0
    notices = capsys.readouterr().err
    assert "no effect with --scene imitate: --corridor_width\n" in notices
    assert "no effect with --algorithm imitate_the_best: --ratio_clip\n" in notices


@pytest.mark.parametrize("key", ["friction", "seconds", "epochs", "tar_speed"])
def test_a_key_that_means_something_else_cannot_be_registered(example, key):
    settings = create_model("Settings", __base__=kinemimic.Imitate.Settings, **{key: (str, "")})
    with pytest.raises(kinemimic.InputError, match=f"the key {key}, which has another meaning"):
        kinemimic.register_task("mine", type("Mine", (kinemimic.Imitate,), {"Settings": settings}))


def test_stable_baselines3_updates_its_policy(example):
    pytest.importorskip("stable_baselines3")
    model = example("sb3_ppo")["main"](steps_per_update=64, updates=2)
    assert model.num_timesteps == 128 and len(model.ep_info_buffer) > 0
    assert model.policy.log_std.isfinite().all() and (model.policy.log_std != -2).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kinemimic.make_env(engin="mujoco", **WALK), "did you mean engine"),
        (lambda: kinemimic.make_env(max_minutes=3, **WALK), "max_minutes is not a setting"),
        (lambda: kinemimic.make_env(mode="eval", **WALK), "train, test, play"),
        (lambda: kinemimic.train(num_workers=2, **WALK), "mpiexec -n 2"),
        (lambda: kinemimic.register_task("imitate", kinemimic.Imitate), "not built in"),
        (lambda: kinemimic.register_reward("mine", np.add, weight=-1), "above 0"),
    ],
)
def test_mistakes_are_refused(call, message):
    with pytest.raises(kinemimic.InputError, match=message):
        call()


@pytest.mark.parametrize("has_started_mpi", [False, True])
def test_an_exception_on_one_rank_ends_a_script_under_mpiexec(has_started_mpi):
    code = f"""import kinemimic
from learning.distributed import transport
if {has_started_mpi}: transport.connect()
if transport.launcher_rank() == 1: raise KeyError("only here")
transport.connect().share(0)"""
    result = python("-c", code, ranks=2)
    assert result.returncode != 0 and "only here" in result.stderr
