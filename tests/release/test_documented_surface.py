"""Uses each name and key of release 0.1.0, as a program would after CHANGELOG.md's steps."""

import json
import logging
import re
import runpy
import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
import yaml
from PIL import Image

import kinemimic
import kinemimic.cli
import kinemimic.commands
from kinemimic.config.keys import fields_of
from kinemimic.config.settings import CommonSettings
from kinemimic.viewer.renderer import Renderer

WALK = "args/train_humanoid3d_walk_args.txt"
CLIP = "data/motions/humanoid3d_walk.txt"
TERMS = {"pose", "velocity", "end_effector", "root", "com"}
SKILLS = """backflip cartwheel crawl dance_a dance_b getup_facedown getup_faceup jump kick punch
roll run spin spinkick walk"""
NAMES = """Algorithm CharacterEnv Done EnvSpec Evaluation Imitate InputError Kinematics Policy
RunError Step Task TrainingResult StepOutcome evaluate load_policy make_env register_algorithm
register_reward register_task train"""
COLUMNS = """Iteration Wall_Time Samples Train_Return Test_Return Normalized_Return Survival_Rate
Test_Samples Train_Reward Episode_Length Fall_Rate Stage Pretrain_Engine Samples_Per_Second Exp_Rate
Exp_Noise Exp_Temp Critic_Loss Actor_Loss Critic_Stepsize Actor_Stepsize Clip_Frac KL Target_KL
Adv_Mean Adv_Std Explained_Variance Refused_Samples Refused_Updates Stale_Updates Learners Memory_MB
Time_Simulate Time_Observe Time_Infer Time_Batch Time_Update Time_Test Time_Wait Time_Other
Log_Version"""
TRACKING_COLUMNS = """Reward_Pose Reward_Velocity Reward_End_Effector Reward_Root Reward_Com
Joint_Error_Cm"""
AMP_COLUMNS = """Disc_Loss Grad_Penalty Disc_Acc_Expert Disc_Acc_Agent Disc_Reward_Mean
Disc_Reward_Std"""

# Valid values, and wherever it can be, not the default.
SCENE = yaml.safe_load("""{
rand_seed: 3, engine: pybullet, control_rate: 20, num_update_substeps: 2, num_sim_substeps: 2,
gravity: [0, -9.7, 0], friction: 0.7, torque_limit_mode: axis, self_collision: no_ancestors,
fall_contact_bodies: [0, 1, 2], enable_char_contact_fall: true, enable_fall_end: false,
time_lim_min: 1, time_lim_max: 3, time_lim_exp: 2, time_end_lim_min: 2, time_end_lim_max: 4,
time_end_lim_exp: 3, timer_type: exp, anneal_samples: 1000, enable_rand_perturbs: true,
perturb_time_min: 1, perturb_time_max: 2, min_perturb: 10, max_perturb: 20,
min_pertrub_duration: 0.2, max_perturb_duration: 0.3, perturb_part_ids: [0, 1], scene: heading_amp,
observation_layout: deepmimic, action_layout: deepmimic, sync_char_root_pos: false,
sync_char_root_rot: true, enable_rand_rot_reset: true, enable_root_rot_fail: true,
hold_end_frame: 0.1, stray_angle: 0.9, stray_distance: 0.3, stray_speed: 0.7, balance_weight: 0.5,
helping_share: 0.5, hard_start_share: 0.1, enable_amp_obs_local_root: false,
rand_target_time_min: 0.3, rand_target_time_max: 0.6, tar_speed: 1.2, enable_min_tar_vel: true,
steering_weight: 0.5, tar_speed_min: 1.1, tar_speed_max: 1.3, max_heading_turn_rate: 0.2,
sharp_turn_prob: 0.1, speed_change_prob: 0.2, vel_reward_scale: 0.5, max_target_dist: 4,
target_succ_dist: 0.4, tar_fail_dist: 15, pos_reward_scale: 0.5}""")
AGENT = yaml.safe_load("""{
algorithm: amp, actor_layers: [8, 6], critic_layers: [6, 4], activation: elu, recurrent_size: 4,
critic_count: 2, value_bins: 16, gated: false, actor_output_scale: 0.02, optimizer: adam,
actor_stepsize: 0.0002, critic_stepsize: 0.002, actor_momentum: 0.8, critic_momentum: 0.7,
actor_weight_decay: 0.001, critic_weight_decay: 0.002, max_gradient_norm: 2, target_kl: 0.1,
final_stepsize_share: 0.5, discount: 0.9, td_lambda: 0.8, success_value: 0.5, batch_size: 32,
minibatch_size: 16, epochs: 2, ratio_clip: 0.2, advantage_clip: 3,
action_weight: 0.01, action_bound_weight: 1, critic_loss_scale: 2, memory_size: 512,
init_samples: 32, normalizer_samples: 64, pretrain_iterations: 2, noise_start: 0.2, noise_end: 0.1,
learn_noise_shape: false, exploration_rate_start: 0.9, exploration_rate_end: 0.8,
temperature_start: 1.2, temperature_end: 1.1, schedule_samples: 1000, target_interval: 2,
reward_mode: discounted, awr_temperature: 2, discriminator_layers: [8],
discriminator_output_scale: 0.2, discriminator_stepsize: 0.0001, discriminator_momentum: 0.5,
discriminator_weight_decay: 0.001, discriminator_logit_decay: 0.01, discriminator_epochs: 2,
gradient_penalty: 5, penalty_reach: 0.5, style_reward_scale: 2, task_reward_share: 0.4}""")
RUN = yaml.safe_load("""{
pretrain_engine: none, teacher_iterations: 3, weight_init: xavier, dry_run: false,
tensorboard: false, output_path: run, int_output_path: copies, int_output_iters: 2,
max_samples: 160, max_minutes: 60, target_return: 0.999, target_survival: 0.8, test_episodes: 1,
test_share: 0.01, num_envs: 4, pretrain_share: 0.5, device: cpu, precision: float32,
inference: local, inference_batch: 4, inference_deadline_us: 50, param_server: sync,
max_staleness: 3, checkpoint_seconds: 600, resume: false, overwrite: true}""")
FILES = {
    "motion_file": CLIP,
    "character_files": "data/characters/humanoid3d.txt",
    "char_ctrl_files": "data/controllers/humanoid3d_ctrl.txt",
}
DEEPMIMIC = yaml.safe_load("""{
fast: true, terrain_file: data/terrain/plane.txt, char_types: general, char_ctrls: ct_pd,
kin_ctrl: clips}""")
IDLE = """world_scale terrain_blend char_init_pos_xs enable_rand_char_placement
enable_char_soft_contact state_files cam_track_mode enable_test_time_warp"""


def read_log(folder="output"):
    return np.genfromtxt(f"{folder}/agent0_log.txt", names=True)


def columns(folder="output"):
    return set(read_log(folder).dtype.names)


def settings_of(folder, keys):
    config = yaml.safe_load(Path(folder, "config.yaml").read_text())
    return {key: config[key] for key in keys}


def test_the_package_exports_its_names():
    for name in NAMES.split():
        assert name in kinemimic.__all__ and name in dir(kinemimic)
        assert callable(getattr(kinemimic, name))
    assert issubclass(kinemimic.Imitate, kinemimic.Task)
    assert issubclass(kinemimic.InputError, ValueError)
    assert issubclass(kinemimic.RunError, RuntimeError)
    done = kinemimic.Done
    assert [done.RUNNING, done.FAILED, done.SUCCEEDED, done.TIMED_OUT] == [0, 1, 2, 3]


# The command line


@pytest.mark.parametrize(
    "command", ["train", "eval", "bench", "play", "logs", "export", "inspect", "import"]
)
def test_a_command_still_reads_every_key(stored, command):
    read = fields_of([CommonSettings, *kinemimic.commands.command(command).SETTINGS])
    then = json.loads((stored / "keys.json").read_text())[command]
    assert read.keys() >= {*then} - {"json", "level_advantages"}


def test_main_reads_the_process_arguments(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["script.py", "inspect", CLIP, "--json"])
    assert kinemimic.cli.main() == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["frames"], report["loop"], report["problems"]) == (39, "wrap", [])
    assert report["seconds"] == pytest.approx(1.267, abs=1e-3)
    assert report["ground_contacts"] == ["right_ankle", "left_ankle"]


def test_a_run_takes_every_key_and_writes_its_files(cli):
    keys = SCENE | AGENT | RUN
    others = {"agent_files": "data/agents/amp.yaml", "num_workers": 1, "quiet": True}
    others["level_advantages"] = False
    result = cli("train", train_agents=True, **keys | FILES | DEEPMIMIC | others)
    assert settings_of("run", keys) == keys
    assert (result["ending"], result["samples"]) == ("budget", 160)
    assert result.keys() >= {"normalized_return", "survival_rate", "minutes", "time_shares"}
    assert Path(result["model_file"]).samefile("run/agent0_model.pt")
    assert Path("run/agent0_log.png").is_file() and settings_of("run", ["config_version"])
    assert list(Path("run/checkpoints").iterdir()) and list(Path("copies").iterdir())
    assert columns("run") >= {*COLUMNS.split(), *AMP_COLUMNS.split(), "Heading_Error_Degrees"}
    file = torch.load(result["model_file"], weights_only=True)
    assert file["format"] == "kinemimic policy"
    assert file.keys() >= {"version", "architecture", "weights", "scene", "training"}

    scene = SCENE | FILES | DEEPMIMIC | {"model_files": "run"}
    assert cli("eval", episodes=1, **scene)["heading_error_degrees"] >= 0
    assert cli("play", dry_run=True, **scene) == {"dry_run": True}
    assert cli("export", out="run.txt", seconds=0.1, **scene)["frames"] == 3
    assert cli("inspect", **scene)["problems"] == []
    assert kinemimic.load_policy("run", **SCENE | FILES).act(np.zeros(229), np.zeros((1, 4))).any()


def test_every_key_is_a_keyword_and_may_stand_in_a_file(cli):
    assert kinemimic.train(**SCENE | AGENT | RUN | FILES | {"dry_run": True}).ending == "dry_run"
    Path("agent.yaml").write_text(yaml.safe_dump({"version": 1} | AGENT))
    keys = SCENE | RUN | FILES | DEEPMIMIC | dict.fromkeys(IDLE.split(), 1)
    lines = [f"--{key} {re.sub(r'[][,]', '', str(value))}  # note" for key, value in keys.items()]
    Path("args.txt").write_text("\n".join(lines))
    assert cli(arg_file="args.txt", agent_files="agent.yaml", dry_run=True)["ending"] == "dry_run"
    assert not Path("run").exists()


def test_the_command_line_wins_over_the_arg_file_and_that_over_the_agent_file(cli, worm, tiny):
    Path("agent.yaml").write_text("version: 1\ndiscount: 0.5\ntd_lambda: 0.5\nratio_clip: 0.5")
    Path("args.txt").write_text("--discount 0.6 --td_lambda\n0.6 --td_lambda 0.1")
    cli(arg_file="args.txt", agent_files="agent.yaml", discount=0.7, **worm | tiny)
    wanted = {"discount": 0.7, "td_lambda": 0.6, "ratio_clip": 0.5}
    assert settings_of("output", wanted) == wanted


@pytest.mark.parametrize(
    "words",
    [
        "--num_workers 1 --device auto --precision auto --pretrain_engine auto",
        "--precision bfloat16 --activation relu --optimizer momentum --weight_init fan_in",
        "--inference server --param_server async --optimizer soap --target_kl none",
        "--timer_type uniform --torque_limit_mode norm --self_collision all --kin_ctrl motion",
        "--agent_files data/agents/awr.yaml --reward_mode average",
        "--agent_files data/agents/cacla.yaml",
        "--agent_files data/agents/reinforce.yaml",
        "--agent_files data/agents/ppo_recurrent.yaml",
        "--agent_files data/agents/ppo.yaml --teacher_file none",
        "--motion_file data/datasets/humanoid3d_walk_run_spinkick.txt",
        "--scene target_amp --gated true --teacher_file data/policies/humanoid3d_walk.pt",
        "--engine mujoco",
        "--engine mujoco --pretrain_engine pybullet",
        "--pretrain_engine mujoco",
    ],
)
def test_the_other_choices_of_a_key_are_accepted(cli, words):
    if "mujoco" in words:
        pytest.importorskip("mujoco")
    assert cli(*words.split(), arg_file=WALK, dry_run=True)["ending"] == "dry_run"


def test_every_preset_and_shipped_policy_is_found(cli):
    styles = [f"{scene}_humanoid3d_walk" for scene in ("amp", "amp_heading", "amp_target")]
    for name in [*(f"humanoid3d_{skill}" for skill in SKILLS.split()), *styles]:
        assert cli(arg_file=f"args/train_{name}_args.txt", dry_run=True)["ending"] == "dry_run"
        assert cli(arg_file=f"args/run_{name}_args.txt", dry_run=True) == {"dry_run": True}
        assert kinemimic.load_policy(f"data/policies/{name}.pt").new_hidden().shape == (1, 0)


def test_a_deepmimic_agent_file_gives_its_layouts():
    networks = dict.fromkeys(("ActorNet", "CriticNet"), "fc_2layers_1024units")
    Path("agent.txt").write_text(json.dumps({"AgentType": "PPO"} | networks))
    with closing(kinemimic.make_env(motion_file=CLIP, agent_files="agent.txt")) as env:
        assert env.spec.observation_layout.startswith("deepmimic")
        assert (env.spec.observation_size, env.spec.action_layout) == (227, "deepmimic")


def test_bad_input_is_status_2_or_an_input_error(stored):
    shutil.copytree(stored / "awr", "taken")
    for words in ["--no_such_key", "1"], ["--scene", "no_such"], ["--output_path", "taken"]:
        assert kinemimic.cli.main(["--arg_file", WALK, "--max_samples", "1", *words]) == 2
    with pytest.raises(kinemimic.InputError, match="no_such_key"):
        kinemimic.make_env(motion_file=CLIP, no_such_key=1)
    with pytest.raises(kinemimic.InputError, match="missing"):
        kinemimic.load_policy("missing.pt")


def test_bench_reads_its_keys(capsys):
    """A benchmark starts processes and takes a minute, so this one is stopped at its clip."""
    words = "bench --bench_seconds 0.1 --bench_samples 64 --num_workers 1 --device cpu"
    assert kinemimic.cli.main([*words.split(), "--motion_file", "missing.txt"]) == 2
    assert "missing.txt" in capsys.readouterr().err


def test_eval_sweeps_pushes(cli, stored):
    result = cli("eval", model_files=stored / "humanoid", episodes=1, push_sweep=True)
    assert result["push_sweep"] == {"forward": None, "sideways": None}  # it falls by itself
    assert result["reward_terms"].keys() == TERMS


def test_play_records_and_serves(cli, stored):
    keys = {"record": "a.gif", "seconds": 0.2, "record_size": [32, 24], "record_fps": 10}
    result = cli("play", model_files=stored / "awr", deterministic=False, temperature=0.5, **keys)
    assert (result["path"], result["frames"], result["seconds"]) == ("a.gif", 2, 0.2)
    with Image.open("a.gif") as picture:
        assert picture.size == (32, 24)
    assert cli(scene="kin_char", motion_file=CLIP, record="a.html", dry_run=True)["dry_run"]
    result = cli("play", motion_file=CLIP, host="127.0.0.1", port=0, seconds=0.01)
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+", result["url"])


def test_logs_follows_and_plots(cli, stored):
    shutil.copytree(stored / "awr", "runs/awr")
    Path("runs/awr/agent0_log.png").touch()  # the sign that a run has ended
    assert cli("logs", output_path="runs", follow=True)["runs"][0]["samples"] == 256
    runs = cli("logs", "runs", stored / "amp/agent0_log.txt")["runs"]
    names = "path iterations samples hours best_test_return best_normalized_return findings"
    assert len(runs) == 2 and runs[0].keys() >= set(names.split())
    Path("short.txt").write_text(
        "Iteration Wall_Time Samples Test_Return\n0 0.1 10 1\n1 0.2 20 2\n"
    )
    cli("logs", "short.txt", plot="a.svg", x_axis="time")
    assert "<svg" in Path("a.svg").read_text()


def test_motion_is_exported_and_imported(cli, stored):
    result = cli("export", model_files=stored / "humanoid", out="a.glb", seconds=0.1)
    assert result["fell_at"] is None and Path("a.glb").read_bytes()[:4] == b"glTF"
    assert cli("export", motion_file=CLIP, out="take.bvh")["frames"] == 39
    keys = {"loop": "none", "start": 0.1, "end": 0.6, "up_axis": "y", "speed": 1}
    result = cli("import", "take.bvh", out="clip.txt", joint_map="left_knee=left_knee", **keys)
    names = """out picture frames seconds loop start end joint_map scale up_axis repairs problems
    limb_error_degrees bone_errors_degrees foot_slide_cm_per_s floor_penetration_cm"""
    assert result.keys() >= set(names.split())
    assert result["seconds"] == pytest.approx(0.5, abs=0.05) and result["loop"] == "none"
    assert cli("inspect", "clip.txt")["frames"] == result["frames"]
    assert Path("clip_report.png").is_file()


# Python


def test_train_load_evaluate_and_step(tiny, caplog):
    with caplog.at_level(logging.INFO, "kinemimic"):
        result = kinemimic.train(arg_file=WALK, target_kl="none", target_return=None, **tiny)
    assert any(record.name.startswith("kinemimic") for record in caplog.records)
    assert isinstance(result, kinemimic.TrainingResult)
    assert (result.ending, result.samples) == ("budget", 192) and result.minutes > 0
    assert 0 < result.normalized_return < 1 and 0 <= result.survival_rate <= 1
    assert columns() >= {*COLUMNS.split(), *TRACKING_COLUMNS.split()}
    assert read_log()["Stage"].tolist() == [0, 1, 2] and np.isnan(read_log()["Target_KL"]).all()

    policy = kinemimic.load_policy(path=result.model_file, engine="pybullet")
    score = kinemimic.evaluate(policy=policy, episodes=2, rand_seed=1)
    assert isinstance(policy, kinemimic.Policy) and isinstance(score, kinemimic.Evaluation)
    assert score == kinemimic.evaluate(policy, 2, 1)
    assert (score.episodes, score.engine, score.reward_terms.keys()) == (2, "pybullet", TERMS)
    assert score.normalized_return > 0 and score.joint_error_cm > 0 and score.survival_rate == 0
    assert score.time_warped_error_cm is score.heading_error_degrees is None
    assert score.targets_reached is None

    with closing(kinemimic.make_env(num_envs=3, mode="play", model_files=result.model_file)) as env:
        assert isinstance(env, kinemimic.CharacterEnv) and isinstance(env.spec, kinemimic.EnvSpec)
        observations = env.reset()
        actions = policy.act(observations=observations, hidden=policy.new_hidden(count=3))
        assert policy.act(observations[0]) == pytest.approx(actions[0], abs=1e-5)
        step = env.step(actions=actions)
        assert env.reset(ids=np.array([0, 2])).shape == (2, 142)
    assert isinstance(step, kinemimic.Step)
    assert step.observations.shape == (3, 142) and step.rewards.shape == (3,)
    assert (step.done == kinemimic.Done.RUNNING).all() and (step.steps_left > 0).all()
    assert step.metrics.keys() >= {"joint_error_cm", *(f"reward_{term}" for term in TERMS)}


def test_a_run_stops_at_its_target(worm, tiny):
    keys = tiny | {"max_samples": 6400, "target_return": 0.01, "target_survival": 0.5}
    result = kinemimic.train(
        scene="target_amp", control_rate=5, discriminator_layers=[8], **worm | keys
    )
    assert result.ending == "target"
    assert columns() >= {"Targets_Ended", "Targets_Reached"}


@pytest.mark.parametrize(
    ("observation", "action", "sizes"),
    [
        ("tracking", "reference_offset", (142, 28)),
        ("body", "absolute", (91, 28)),
        ("deepmimic", "deepmimic", (226, 28)),
        ("deepmimic_phase_pos_rot", "deepmimic", (227, 28)),
        ("deepmimic_legacy", "deepmimic_legacy", (196, 36)),
        ("deepmimic_legacy_phase_rot", "deepmimic_legacy", (197, 36)),
    ],
)
def test_a_layout_has_its_size(observation, action, sizes):
    keys = {"motion_file": CLIP, "observation_layout": observation, "action_layout": action}
    with closing(kinemimic.make_env(2, "test", **keys)) as env:
        spec = env.spec
        assert env.reset().shape == (2, sizes[0])
    assert (spec.observation_layout, spec.action_layout) == (observation, action)
    assert (spec.observation_size, spec.action_size, spec.goal_size) == (*sizes, 0)
    for values in spec.action_mean, spec.action_std, spec.action_low, spec.action_high:
        assert values.shape == sizes[1:]


def test_gymnasium():
    name = "kinemimic.gym:Kinemimic-v0"
    with closing(gymnasium.make(name, render_mode="rgb_array", mode="test")) as env:
        first, _ = env.reset(seed=1, options={"start_time": 0.0})
        assert first == pytest.approx(env.reset(seed=2, options={"start_time": 0.0})[0])
        observation, reward, terminated, truncated, info = env.step(np.zeros(28, np.float32))
        assert observation in env.observation_space and env.action_space.shape == (28,)
        assert reward > 0.5 and not (terminated or truncated or info["failed"] or info["blew_up"])
        assert info.keys() >= {"joint_error_cm", "reward_pose"}
        assert env.render().shape == (360, 480, 3)
    with closing(gymnasium.make_vec(name, num_envs=2, motion_file=CLIP)) as envs:
        envs.reset(seed=0)
        observations, rewards, *_, info = envs.step(np.zeros((2, 28), np.float32))
        assert observations.shape == (2, 142) and rewards.shape == info["failed"].shape == (2,)
    assert gymnasium.spec("Kinemimic-v0").id == "Kinemimic-v0"


def test_the_renderer_draws_a_pose_and_its_ghost():
    with closing(kinemimic.make_env(motion_file=CLIP)) as env:
        env.reset()
        renderer, pose = Renderer(env.scene.character, 48, 36), env.state.pose[0]
    picture = renderer.render(pose, pose)
    assert (picture.shape, picture.dtype) == ((36, 48, 3), np.uint8)
    assert (picture != renderer.render(pose)).any()


# Extending


def test_the_example_reward_term(stored, tiny):
    runpy.run_path(str(stored / "examples/reward_term.py"))
    kinemimic.train(arg_file=WALK, extra_rewards=["head_height"], **tiny)
    assert (read_log()["Reward_Head_Height"] > 0).all()


def test_the_example_task(stored, tiny, cli):
    runpy.run_path(str(stored / "examples/task.py"))
    policy = kinemimic.load_policy(cli(arg_file=WALK, scene="corridor", **tiny)["model_file"])
    assert policy.act(np.zeros(143)).shape == (28,)


def test_the_example_algorithm(stored, tiny):
    runpy.run_path(str(stored / "examples/algorithm.py"))
    kinemimic.train(arg_file=WALK, algorithm="imitate_the_best", **tiny)
    assert np.isfinite(read_log()["Adv_Mean"][-1])


def test_the_example_that_trains_and_acts(stored, tiny):
    assert runpy.run_path(str(stored / "examples/train_and_act.py"))["main"](**tiny) > 1


def test_the_example_for_stable_baselines(stored):
    pytest.importorskip("stable_baselines3")
    model = runpy.run_path(str(stored / "examples/sb3_ppo.py"))["main"](64, updates=1)
    assert model.num_timesteps == 64


def test_a_reward_term_sees_both_states_and_joins_the_mean_in_training_only():
    shapes = {"pose": (43,), "velocity": (34,), "com": (6,), "spin": (3,), "clearances": (15,)}
    shapes |= dict.fromkeys(("joint_rotations", "body_rotations"), (15, 4))
    shapes |= dict.fromkeys(("joint_positions", "body_positions"), (15, 3))
    shapes |= dict.fromkeys(("body_velocities", "angular_velocities"), (15, 3))

    def nothing(state, reference):
        for each in state, reference:
            assert isinstance(each, kinemimic.Kinematics)
            assert {name: getattr(each, name).shape[1:] for name in shapes} == shapes
        return np.zeros(len(state.pose))

    def reward(mode, **keys):
        with closing(kinemimic.make_env(1, mode, motion_file=CLIP, rand_seed=0, **keys)) as env:
            env.reset()
            return env.step(np.zeros((1, 28))).rewards[0]

    kinemimic.register_reward(name="released_term", term=nothing, weight=1.0)
    assert reward("train", extra_rewards=["released_term"]) == pytest.approx(reward("train") / 2)
    assert reward("test", extra_rewards=["released_term"]) == reward("test")


def test_a_task_written_from_nothing_trains(worm, tiny):
    rest = np.array([0, 0.1, 0, 1, 0, 0, 0, 1, 0, 0, 0, 0])
    heard = []

    class Rest(kinemimic.Task):
        def __init__(self, scene, num_envs, mode):
            super().__init__(scene, num_envs, mode)
            assert (self.scene, self.num_envs, self.mode) == (scene, num_envs, mode)
            one = np.ones(1)
            self.spec = kinemimic.EnvSpec("pose", 12, "tail", 0 * one, one, -one, one)

        def start(self, ids, rng, time=None):
            return np.tile(rest, (len(ids), 1)), rng.normal(0, 0.01, (len(ids), 10))

        def observe(self, state, ids):
            return state.pose

        def targets(self, actions):
            return np.hstack([np.tile(rest[:-1], (len(actions), 1)), actions])

        def advance(self, state, fallen):
            half = np.full(self.num_envs, 0.5)
            return kinemimic.StepOutcome(rewards=half, failed=fallen, metrics={"reward_half": half})

        def steps_to_finish(self, ids):
            return np.full(len(ids), 10)

        def anneal(self, progress):
            heard.append(progress)

    kinemimic.register_task(name="released_task", task=Rest)
    result = kinemimic.train(scene="released_task", **worm | tiny)
    assert result.normalized_return == pytest.approx(0.5)
    assert (read_log()["Reward_Half"] == 0.5).all() and 0 < max(heard) <= 1


def test_a_subclass_of_imitate_finds_its_settings_and_reference():
    keys = {key: SCENE[key] for key in ("stray_angle", "balance_weight", "sync_char_root_rot")}
    keys |= {key: SCENE[key] for key in ("hard_start_share", "hold_end_frame")}

    class Still(kinemimic.Imitate):
        def start(self, ids, rng, time=None):
            return super().start(ids, rng, 0.0)

        def targets(self, actions):
            return super().targets(0 * actions)

        def advance(self, state, fallen):
            verdict = super().advance(state, fallen)
            assert {key: getattr(self.settings, key) for key in keys} == keys
            assert self.reference.state.pose.shape == state.pose.shape
            metrics = verdict.metrics | {"time": self.reference.times.copy()}
            return replace(verdict, rewards=0 * verdict.rewards + 0.25, metrics=metrics)

    kinemimic.register_task("released_imitate", Still)
    with closing(kinemimic.make_env(2, scene="released_imitate", motion_file=CLIP, **keys)) as env:
        env.reset()
        step = env.step(np.full((2, 28), 9.0))
    assert step.rewards.tolist() == [0.25, 0.25]
    assert step.metrics["time"] == pytest.approx(1 / 30)


@pytest.mark.parametrize("recurrent_size", [0, 4])
def test_an_algorithm_finds_its_settings_model_and_memory(worm, recurrent_size):
    agent = AGENT | {"algorithm": "released_algorithm", "recurrent_size": recurrent_size}
    agent = {key: agent[key] for key in agent if key in kinemimic.Algorithm.Settings.model_fields}

    class Replay(kinemimic.Algorithm):
        def update(self, episodes, optimize):
            for key, value in agent.items():
                assert np.array_equal(getattr(self.settings, key), value), key
            assert optimize.total(np.array([len(episodes)])).tolist() == [32]
            replay = self.memory.sample(32, self.rng)
            for name in ("rewards", "log_probabilities", "temperatures", "exploring"):
                assert getattr(replay, name).shape == (len(replay),)
            observations, actions = self.tensor(replay.observations), self.tensor(replay.actions)
            assert actions.shape == (len(replay), self.spec.action_size)
            temperatures = self.tensor(replay.temperatures)
            returns, values = self.returns_and_values(replay, observations)
            assert self.model.values(observations).shape == values.shape == returns.shape
            assert self.model.mean_actions(observations).shape == actions.shape
            assert sum(len(rows) for rows in self.minibatches(10)) == 10
            seen = 0
            for rows, means in self.policy_minibatches(replay, observations):
                likelihoods = self.model.log_probabilities(means, actions[rows], temperatures[rows])
                actor = (self.action_penalties(means) - likelihoods).sum()
                critic = self.critic_loss(observations[rows], returns[rows])
                optimize({"actor": actor, "critic": critic}, len(rows))
                seen += len(rows)
            return {"Adv_Mean": seen / len(replay)}

    kinemimic.register_algorithm(name="released_algorithm", algorithm=Replay)
    kinemimic.train(max_samples=160, test_episodes=1, num_envs=4, control_rate=10, **worm | agent)
    assert read_log()["Adv_Mean"][-1] == 1


def test_a_copy_of_the_algorithm_that_the_docs_say_to_copy_trains(stored, worm, tiny):
    copy = runpy.run_path(str(stored / "examples/copied_reinforce.py"))
    kinemimic.register_algorithm("released_reinforce", copy["Reinforce"])
    agent = {"agent_files": stored / "agents/reinforce.yaml", "algorithm": "released_reinforce"}
    kinemimic.train(**worm | tiny | agent)
    assert read_log()["Adv_Std"][-1] > 0
