"""DeepMimic's agent files, as our settings. The preset `deepmimic` has what they all share."""

from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field

from env.formats.character_file import Entry, parse
from env.spec import InputError, log

_NET, _GATED_NET = "fc_2layers_1024units", "fc_2layers_gated_1024units"
_ENDLESS = 2**62  # samples
_NOT_KEYS = "agent_type", "actor_net", "critic_net", "disc_net", "exp_params_beg", "exp_params_end"
_UNSET_BY_ZERO = "int_output_iters", "test_episodes"


class _Exploration(Entry):
    model_config = ConfigDict(extra="allow")

    rate: float = Field(0.2, gt=0, le=1)
    noise: float = Field(0.1, gt=0)


class _AgentFile(Entry):
    """With DeepMimic's defaults. A field that needs no conversion has the name of our key."""

    model_config = ConfigDict(extra="allow")

    agent_type: str
    actor_net: str
    critic_net: str
    actor_stepsize: float = Field(1e-3, gt=0)
    critic_stepsize: float = Field(1e-2, gt=0)
    actor_momentum: float = Field(0.9, ge=0, lt=1)
    critic_momentum: float = Field(0.9, ge=0, lt=1)
    actor_weight_decay: float = Field(0.0, ge=0)
    critic_weight_decay: float = Field(0.0, ge=0)
    actor_output_scale: float = Field(1.0, gt=0, alias="ActorInitOutputScale")
    discount: float = Field(0.95, ge=0, lt=1)
    td_lambda: float = Field(0.95, ge=0, le=1, alias="TDLambda")
    batch_size: int = Field(1024, ge=1, le=2**24)
    minibatch_size: int = Field(32, ge=1, alias="MiniBatchSize")
    epochs: int = Field(1, ge=1)
    ratio_clip: float = Field(0.2, gt=0)
    advantage_clip: float = Field(5.0, gt=0, alias="NormAdvClip")
    init_samples: int = Field(1000, ge=0)
    normalizer_samples: int = Field(_ENDLESS, ge=0)
    int_output_iters: int = Field(100, ge=0)
    test_episodes: int = Field(0, ge=0, le=4096)
    schedule_samples: int = Field(320_000, ge=1, alias="ExpAnnealSamples")
    exp_params_beg: _Exploration = Field(default_factory=lambda: _Exploration.model_validate({}))
    exp_params_end: _Exploration = Field(default_factory=lambda: _Exploration.model_validate({}))


class _AmpAgentFile(_AgentFile):
    disc_net: str
    discriminator_output_scale: float = Field(1.0, gt=0, alias="DiscInitOutputScale")
    discriminator_stepsize: float = Field(1e-3, gt=0, alias="DiscStepSize")
    discriminator_momentum: float = Field(0.9, ge=0, lt=1, alias="DiscMomentum")
    discriminator_weight_decay: float = Field(0.0, ge=0, alias="DiscWeightDecay")
    discriminator_logit_decay: float = Field(0.0, ge=0, alias="DiscLogitRegWeight")
    discriminator_epochs: int = Field(1, ge=1, alias="DiscStepsPerBatch")
    gradient_penalty: float = Field(0.0, ge=0, alias="DiscGradPenalty")
    memory_size: int = Field(100_000, ge=1, le=2**27, alias="DiscAgentBufferSize")
    style_reward_scale: float = Field(1.0, gt=0, alias="RewardScale")
    task_reward_share: float = Field(0.5, ge=0, le=1, alias="TaskRewardLerp")


def read_defaults(path: Path, content: dict[str, Any]) -> dict[str, Any]:
    """Our keys for the file's `content`; all but the layouts, which the controller decides."""
    file = parse(_AgentFile, path, content)
    # PPO reads only the newest batch.
    implied: dict[str, Any] = {"algorithm": "ppo", "memory_size": file.batch_size}
    if file.agent_type.upper() == "AMP":
        file = parse(_AmpAgentFile, path, content)
        _check_net(path, "DiscNet", file.disc_net, _NET)
        implied = {"algorithm": "amp", "discriminator_layers": (1024, 512)}
    elif file.agent_type.upper() != "PPO":
        raise InputError(
            f"{path}: AgentType {file.agent_type:.40} is not supported; use PPO or AMP"
        )
    _check_net(path, "ActorNet", file.actor_net, _NET, _GATED_NET)
    _check_net(path, "CriticNet", file.critic_net, file.actor_net.lower())
    start, end = file.exp_params_beg, file.exp_params_end
    idle = [key for part in (file, start, end) for key in part.model_extra or ()]
    is_legacy = "UpdatePeriod" in idle
    if idle := [key for key in idle if key != "UpdatePeriod"]:
        log.info("In %s these have no effect here: %.500s", path, ", ".join(dict.fromkeys(idle)))

    # Our critic's output over DeepMimic's. The legacy one spans -1 to 1.
    # learning.models.deepmimic says how this keeps the critic's step.
    value_scale = 0.5 if is_legacy else 1 - file.discount
    values = {key: getattr(file, key) for key in type(file).model_fields if key not in _NOT_KEYS}
    return implied | {
        **{key: value for key, value in values.items() if value or key not in _UNSET_BY_ZERO},
        "critic_loss_scale": value_scale ** (-4 / 3),
        "init_samples": max(file.init_samples, 1),
        "noise_start": start.noise,
        "noise_end": end.noise,
        "exploration_rate_start": start.rate,
        "exploration_rate_end": end.rate,
        "gated": file.actor_net.lower() == _GATED_NET,
    }


def _check_net(path: Path, key: str, net: str, *supported: str) -> None:
    if net.lower() not in supported:
        raise InputError(f"{path}: {key} {net:.60} is not supported; use {' or '.join(supported)}")
