"""The shapes of a model's networks. Imports no torch."""

import math
from typing import Any

from pydantic import Field

from env.spec import Settings
from learning.settings import MAX_CRITICS, Activation, AgentSettings, Widths

NOISE_SHAPE_BOUND = math.log(3.0)  # of the log of an action's noise over the schedule's
# The noise's shape shares the actor's learning rate, at which it would take hours to move.
NOISE_SHAPE_GAIN = 10.0 / NOISE_SHAPE_BOUND
LATENT_BOUND = 12.0  # deviations; keeps a long unroll of learned dynamics finite


class Architecture(Settings):
    """All that is needed to rebuild a `Model` before loading its numbers."""

    observation_size: int
    action_size: int
    actor_layers: Widths
    critic_layers: Widths
    activation: Activation
    recurrent_size: int = 0
    critic_count: int = Field(1, ge=1, le=MAX_CRITICS)
    value_bins: int = 0
    gated: bool = False
    goal_size: int = 0
    discount: float | None = None  # of its values
    groups: dict[str, int] = Field(default_factory=dict)  # of observations: each one's size
    fitted_groups: tuple[str, ...] = ()  # those whose offset-scale comes from experience
    networks: dict[str, tuple[int, ...]] = Field(default_factory=dict)  # the algorithm's: widths

    @property
    def latent_size(self) -> int:
        """Of what the actor and the critic read of an observation."""
        return self.observation_size + self.networks.get("representation", (0,))[-1]

    @property
    def has_dynamics(self) -> bool:
        return {"representation", "dynamics"} <= self.networks.keys()

    def as_keys(self) -> dict[str, Any]:
        """The agent's settings that it stands for."""
        own = {f"{name}_layers": widths[1:-1] for name, widths in self.networks.items()}
        return self.model_dump(include=set(AgentSettings.model_fields) - {"discount"}) | own
