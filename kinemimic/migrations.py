"""All that opens the files of earlier releases: each function takes one's content to today's form.

Policies, checkpoints and agent files are at version 3, and ONNX metadata at 2. Version 1 of each
is from the first release, da95ace; version 2 of the first three, from 06a680c. What an old file
left unsaid is spelled out here, so that today's defaults never reach it.
"""

from collections.abc import Mapping
from typing import Any

Content = dict[str, Any]

# fmt: off
_AGENT_2: Content = {
    "algorithm": "ppo", "actor_layers": (128, 128), "critic_layers": (128, 128),
    "activation": "relu", "recurrent_size": 0, "critic_count": 1, "value_bins": 0, "gated": False,
    "actor_output_scale": 0.01, "optimizer": "soap", "actor_stepsize": 8e-4,
    "critic_stepsize": 3e-3, "actor_momentum": 0.6, "critic_momentum": 0.6,
    "actor_weight_decay": 0.0, "critic_weight_decay": 0.0, "max_gradient_norm": 1.0,
    "target_kl": 0.2, "final_stepsize_share": 0.15, "averaged_share": 0.0, "discount": 0.95,
    "td_lambda": 0.9, "success_value": 1.0, "batch_size": 8192, "minibatch_size": 1024, "epochs": 1,
    "action_weight": 0.05, "action_bound_weight": 0.0, "critic_loss_scale": 1.0,
    "memory_size": 65536, "init_samples": 4096, "normalizer_samples": 0, "pretrain_iterations": 1,
    "noise_start": 0.25, "noise_end": 0.03, "learn_noise_shape": True,
    "exploration_rate_start": 1.0, "exploration_rate_end": 1.0, "temperature_start": 1.0,
    "temperature_end": 1.0, "schedule_samples": None, "ratio_clip": 0.6, "advantage_clip": 4.0,
    "smoothness": 0.0, "discriminator_layers": (),
    "discriminator_output_scale": 0.1, "discriminator_stepsize": 3e-4,
    "discriminator_momentum": 0.9, "discriminator_weight_decay": 5e-4,
    "discriminator_logit_decay": 0.05, "discriminator_epochs": 1, "gradient_penalty": 10.0,
    "penalty_reach": 0.0, "style_reward_scale": 1.0, "task_reward_share": 0.5, "target_interval": 1,
    "reward_mode": "discounted", "awr_temperature": 1.0, "representation_layers": (128,),
    "latent_features": 16, "representation_stepsize": 3e-4, "dynamics_layers": (192, 192),
    "reward_bins": 0, "dynamics_stepsize": 3e-3, "dynamics_momentum": 0.9, "model_epochs": 6,
    "unroll_steps": 3, "imagination_steps": 10, "imagination_weight": 1.0,
}
_AGENT_1 = _AGENT_2 | {
    "activation": "elu", "batch_size": 4096, "minibatch_size": 512, "epochs": 3, "target_kl": 0.25,
    "critic_stepsize": 1e-3, "actor_momentum": 0.9, "critic_momentum": 0.9, "discount": 0.97,
    "td_lambda": 0.75, "noise_start": 0.35, "noise_end": 0.08,
}
# Keys that a scene lacks if it is older than they are.
_PHYSICS = {"late_contacts": False, "foot_damping": None, "ground_slope": 0.0, "ground_steps": 0.0}
_TASK = {
    "observe_ground": False, "limb_weight": 0.0, "planting_weight": 0.0, "start_offset": 0.0,
    "sturdiness": 0.0, "library": False, "change_seconds": None,
}
_PHASES = {"is_drilling": "drill", "is_hardening": "hardening", "is_carrying_over": "sim_to_sim"}
# fmt: on
RETIRED_KEYS = ("level_advantages",)  # accepted wherever they stand, with no effect
AGENT_FILE_DEFAULTS = {1: _AGENT_1, 2: _AGENT_2, 3: {}}  # by version, for the keys left out


def policy(content: Content) -> Content:
    if content["version"] == 1:
        shape = dict(content["architecture"])
        # Its one named network was AMP's discriminator, which had keys of its own.
        layers, size = shape.pop("discriminator_layers", ()), shape.pop("style_size", 0)
        named = {"groups": {"style": size}, "networks": {"discriminator": (size, *layers, 1)}}
        shape |= named if layers else {}
        content = content | {"architecture": shape, "weights": _weights_1(content["weights"])}
    if content["version"] <= 2:  # of the run's settings, it knew only its critic's discount
        scene, discount = _scene_2(content["scene"]), content["architecture"].get("discount")
        config: Content = {} if discount is None else {"discount": discount}
        if scene["task"].get("observation_layout") == "general" and not scene["task"]["library"]:
            config["preset"] = "finetune"
        content = content | {"scene": scene, "config": config, "sources": []}
    return content


def checkpoint(content: Content) -> Content:
    if content["version"] == 1:
        counters, server = dict(content["counters"]), content["server"]
        content = content | {
            "schedule": {"next_test": counters.pop("next_test")},
            "counters": counters,
            "server": server | {"model": _weights_1(server["model"])},
            "config": _config_1(content["config"]),
        }
    if content["version"] <= 2:
        scene = _scene_2(content["scene"])
        schedule = {key: x for key, x in content["schedule"].items() if key not in _PHASES}
        schedule["entered"] = [
            name for key, name in _PHASES.items() if content["schedule"].get(key)
        ]
        schedule["required"] = ["hardening"] * (scene["task"]["sturdiness"] > 0)
        config, layout = content["config"], scene["task"]["action_layout"]
        if layout == "deepmimic" and not config["agent_files"].lower().endswith((".yaml", ".yml")):
            config = config | {"preset": "deepmimic"}
        content = content | {"scene": scene, "schedule": schedule, "config": config, "sources": {}}
    return content


def checkpoint_weights(content: Content, fresh: Mapping[str, Any]) -> Content:
    """For a model whose new weights are `fresh`. Version 1 had AMP's discriminator and its norm
    wherever its layers were given, and nowhere else. Only AMP reads them."""
    stored = content["server"]["model"]
    if content["version"] > 1:
        return dict(stored)
    return {name: stored.get(name, weights) for name, weights in fresh.items()}


def onnx_scene(scene: Content, version: int) -> Content:
    return _scene_2(scene) if version == 1 else scene


def _scene_2(scene: Content) -> Content:
    physics, task = _PHYSICS | scene["physics"], _TASK | scene["task"]
    task = _terms_2(task) | task
    character = _with_own_ankles(scene["character"], physics["foot_damping"])
    return scene | {"character": character, "physics": physics, "task": task}


def _terms_2(task: Content) -> Content:
    """The lists that a task's name and its key `library` stood for."""
    was_varied, is_library = task["scene"] == "imitate_robot", task["library"]
    rewards = ["pose", "velocity", "end_effector", "root", "com", "balance", "limbs", "path"]
    events = ["start_offset"] if is_library else ["start_offset", "assistive_force"]
    critic = ["sensed_errors", "estimated_errors", "foot_clearances", "drawn_physics"]
    if was_varied:
        events += ["warm_up", "physics", "action_delay", "sensor_noise", "root_pushes"]
    elif is_library:
        events += ["physics=0.6", "root_pushes=0.6"]
    return {
        "critic_observations": critic * was_varied,
        "rewards": [*rewards, "foot_slip", *["joint_limits"] * was_varied],
        "terminations": ["root_angle", "root_height", "com_velocity"],
        "events": events,
        "start_sampler": "library" if is_library else "adaptive",
    }


def _with_own_ankles(character: Content, damping: float | None) -> Content:
    """`foot_damping` was written into the feet's Kd. A humanoid's own is known where all its other
    joints have one ratio of Kd to Kp, as the stock one's do."""
    driven = [joint for joint in character["joints"] if joint["kp"] and damping]
    ankles = [j for j in driven if j["name"].endswith("_ankle") and j["kd"] == j["kp"] * damping]
    ratios = {round(joint["kd"] / joint["kp"], 6) for joint in driven if joint not in ankles}
    if len(ratios) != 1 or (ratio := ratios.pop()) < damping:
        return character
    joints = [j | {"kd": j["kp"] * ratio} if j in ankles else j for j in character["joints"]]
    return character | {"joints": joints}


def _weights_1(weights: Content) -> Content:
    """A categorical critic had no prior about its outputs' location."""
    if "support.centres" not in weights:
        return weights
    return {"support.precision": 0 * weights["support.centres"][-1], **weights}


def _config_1(stored: Content) -> Content:
    config: Content = {"averaged_share": 0.0, "smoothness": 0.0, "search_samples": 8_000_000}
    config |= stored
    if config.get("pretrain_engine") == "auto":
        config["pretrain_engine"] = "mujoco"
    if not (config.get("max_samples") or config.get("max_minutes")):
        config["max_minutes"] = 10.0
    widest = max((*config["actor_layers"], *config["critic_layers"], 0))
    if config.get("precision", "auto") == "auto" and widest < 256:
        config["precision"] = "float32"
    return config
