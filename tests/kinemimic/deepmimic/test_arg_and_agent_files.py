import json
from pathlib import Path

import pybullet_data
import pytest
import yaml

from env.spec import InputError
from kinemimic import cli
from kinemimic.config import presets
from kinemimic.config.agent_file import read_agent_file
from kinemimic.config.runs import make_setup
from kinemimic.config.values import Config
from learning.algorithms.amp import AmpSettings
from learning.algorithms.ppo import PpoSettings
from tests.configs import from_words
from tests.deepmimic_files import AGENT, write_json, write_worm

ARGS = """--scene imitate
--time_lim_min 0.5 --time_lim_max 0.5 --time_end_lim_max inf --anneal_samples 32000000
--num_update_substeps 10 --num_sim_substeps 2 --world_scale 4 --cam_track_mode y
--terrain_file data/terrain/plane.txt --char_types general --char_ctrls ct_pd --kin_ctrl motion
--character_files worm.txt --char_ctrl_files worm_ctrl.txt --motion_file worm_rest.txt
--agent_files agent.txt --model_files none --output_path out"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A DeepMimic user's working folder."""
    write_worm(tmp_path, QueryRate=20, UpdateRate=50, RecordWorldRootPos=True)
    write_json(
        tmp_path / "agent.txt", AGENT | {"BatchSize": 64, "InitSamples": 1, "OutputIters": 5}
    )
    write_json(tmp_path / "hills.txt", {"Type": "var2d_hills"})
    (tmp_path / "args.txt").write_text(ARGS)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def plan(*words):
    arguments = from_words(["--arg_file", "args.txt", *words])
    return make_setup(arguments)


def test_deepmimics_agent_brings_its_layouts_and_a_budget(folder):
    made = plan()
    assert (made.spec.observation_layout, made.spec.observation_size) == ("deepmimic_pos", 46)
    assert (made.spec.action_layout, made.pretrain_engine) == ("deepmimic", None)
    assert (made.scene.physics.control_rate, made.scene.physics.num_update_substeps) == (20, 10)
    assert (made.agent.actor_layers, made.agent.optimizer) == ((1024, 512), "momentum")
    assert made.model.actor[2].weight.std().item() == pytest.approx((2 / 1536) ** 0.5, rel=0.01)
    assert made.run.max_samples == 100_000_000
    assert plan("--max_minutes", "5").run.max_samples is None


def test_deepmimics_agent_trains_without_our_aids(folder):
    task = plan().scene.task
    fields = type(task).model_fields
    aids = [key for key, field in fields.items() if field.description.startswith("Training only")]
    aids = [key for key in aids if not isinstance(fields[key].default, tuple | str)]  # their sizes
    assert len(aids) > 2
    of_robots = {"angle_weight", "limit_weight", "randomization"}  # whose terms it does not have
    assert {key for key in aids if getattr(task, key)} == of_robots


def test_fast_sets_aside_only_what_the_file_says(folder):
    made = plan("--fast", "true", "--num_sim_substeps", "3")
    physics, episode = made.scene.physics, made.scene.episode
    assert (made.agent.algorithm, made.agent.actor_layers) == ("first_order", (128, 128))
    assert made.spec.observation_layout == "tracking"
    assert (physics.num_update_substeps, physics.num_sim_substeps) == (None, 3)
    assert episode.anneal_samples == -1 and episode.time_lim_max > 0.5


def test_trains_with_no_command_and_says_what_is_idle(folder, capsys, unplotted):
    words = ["--arg_file", "args.txt", "--max_samples", "200", "--num_update_substeps", "2"]
    words += ["--num_sim_substeps", "1", "--test_episodes", "1", "--json"]
    assert cli.main(words) == 0
    out, notices = capsys.readouterr()
    assert json.loads(out)["samples"] >= 200
    assert notices.count("These have no effect here: --cam_track_mode, --world_scale\n") == 1
    assert "no effect here: OutputIters" in notices and "--fast true" in notices
    assert yaml.safe_load(Path("out/config.yaml").read_text())["action_layout"] == "deepmimic"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--scene juggle_amp", "--scene juggle_amp is not supported"),
        ("--char_ctrls ct_vel", "--char_ctrls ct_vel is not supported"),
        ("--character_files worm.txt worm.txt", "several characters"),
        ("--terrain_file hills.txt", "hills.txt: terrain of Type var2d_hills is not supported"),
        ("--world_scael 4", "did you mean world_scale?"),
    ],
)
def test_the_unsupported_is_refused_by_name(folder, capsys, words, message):
    assert cli.main(["--arg_file", "args.txt", *words.split()]) == 2
    assert message in capsys.readouterr().err
    assert not Path("out").exists()


def test_an_amp_agent_file_gives_its_discriminator_and_gates(tmp_path):
    nets = dict.fromkeys(("ActorNet", "CriticNet"), "fc_2layers_gated_1024units")
    figures = {"DiscStepSize": 1e-5, "DiscGradPenalty": 7, "TaskRewardLerp": 0.7, "RewardScale": 2}
    content = AGENT | nets | figures | {"AgentType": "AMP", "DiscNet": "fc_2layers_1024units"}
    agent = Config().build(AmpSettings, read_agent_file(write_json(tmp_path / "a", content)).values)
    assert (agent.algorithm, agent.gated, agent.discriminator_layers) == ("amp", True, (1024, 512))
    assert (agent.discriminator_stepsize, agent.gradient_penalty) == (1e-5, 7)
    assert (agent.task_reward_share, agent.style_reward_scale) == (0.7, 2)


def test_an_agent_file_and_its_preset_give_deepmimics_ppo(tmp_path):
    figures = {"TDLambda": 0.8, "MiniBatchSize": 7, "Discount": 0.875, "NormAdvClip": 3}
    figures |= {"ExpParamsBeg": {"Rate": 1, "Noise": 0.05}, "ExpParamsEnd": {"Noise": 0.05}}
    defaults = read_agent_file(write_json(tmp_path / "a.txt", AGENT | figures)).values
    agent = Config().build(PpoSettings, presets.read("deepmimic") | defaults)
    assert (agent.optimizer, agent.smoothness, agent.actor_layers) == ("momentum", 0, (1024, 512))
    assert (agent.td_lambda, agent.minibatch_size, agent.advantage_clip) == (0.8, 7, 3)
    assert (agent.exploration_rate_start, agent.exploration_rate_end) == (1, 0.2)
    assert (agent.noise_end, agent.critic_loss_scale) == (0.05, pytest.approx(16))
    older = read_agent_file(write_json(tmp_path / "a.txt", AGENT | {"UpdatePeriod": 1})).values
    assert older["critic_loss_scale"] == pytest.approx(16 ** (1 / 3))


@pytest.mark.parametrize(
    "change", [{"AgentType": "SAC"}, {"ActorNet": "fc_2layers_gated"}, {"BatchSize": "big"}]
)
def test_a_bad_agent_file_names_its_key(tmp_path, change):
    [(key, value)] = change.items()
    with pytest.raises(InputError, match=f"a.txt: {key}.*{value}"):
        read_agent_file(write_json(tmp_path / "a.txt", AGENT | change))


@pytest.mark.parametrize("release", ["current", "older"])
def test_every_shipped_arg_file_runs_or_lacks_a_file_or_feature(
    release, request, monkeypatch, capsys
):
    root = Path(pybullet_data.getDataPath())
    if release == "current":
        root = request.getfixturevalue("corpus") / "deepmimic"
    monkeypatch.chdir(root)
    paths = sorted(root.glob("args/*.txt"))
    assert len(paths) > 30
    for path in paths:
        status, text = cli.main(["--arg_file", str(path), "--dry_run", "true"]), path.read_text()
        message = capsys.readouterr().err
        if status:
            model = text.split("\n--model_files")[1].split()[0]
            assert status == 2 and f"{model}: no such file" in message
            assert not Path(f"{model}.index").exists()
