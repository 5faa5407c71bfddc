"""A model's numbers as NumPy arrays. Playing and exporting need no more, and so no torch."""

from dataclasses import dataclass
from itertools import count, pairwise, takewhile

import numpy as np

from env.spec import Array
from learning.networks.architecture import NOISE_SHAPE_BOUND, NOISE_SHAPE_GAIN, Architecture

Layers = list[tuple[Array, Array]]  # (outputs, inputs) weights and (outputs,) biases


@dataclass(frozen=True)
class Weights:
    architecture: Architecture
    arrays: dict[str, Array]  # float32, by their names in a `Model`'s state dict

    @property
    def is_plain(self) -> bool:
        """Whether the actor and the critics are stacks of layers on the observation."""
        shape = self.architecture
        is_gated = shape.gated and shape.goal_size
        has_state = shape.recurrent_size or shape.latent_size != shape.observation_size
        return not (is_gated or has_state or shape.value_bins)

    @property
    def critics(self) -> list[str]:
        return [
            "critic",
            *(f"other_critics.{n}" for n in range(self.architecture.critic_count - 1)),
        ]

    def check(self) -> None:
        """Raises ValueError if plain weights do not suit the architecture. Torch checks others."""
        shape = self.architecture
        seen, actions, extra = (
            shape.observation_size,
            shape.action_size,
            shape.groups.get("critic", 0),
        )
        stacks = dict.fromkeys(self.critics, (extra + seen, *shape.critic_layers, 1))
        stacks |= {"actor": (seen, *shape.actor_layers, actions), **shape.networks}
        sizes: dict[str, tuple[int, ...]] = {"noise": (), "noise_shape": (actions,)}
        for name, size in {"observation": seen, "action": actions, **shape.groups}.items():
            sizes[f"{name}_norm.offset"] = sizes[f"{name}_norm.scale"] = (size,)
        for name, widths in stacks.items():
            for n, (inputs, outputs) in enumerate(pairwise(widths)):
                sizes |= {
                    f"{name}.{2 * n}.weight": (outputs, inputs),
                    f"{name}.{2 * n}.bias": (outputs,),
                }
        if self.is_plain and sizes != {name: each.shape for name, each in self.arrays.items()}:
            raise ValueError("other shapes")

    def layers(self, network: str) -> Layers:
        names = (f"{network}.{place}" for place in count(0, 2))  # activations lie between
        found = takewhile(lambda name: f"{name}.weight" in self.arrays, names)
        return [(self.arrays[f"{name}.weight"], self.arrays[f"{name}.bias"]) for name in found]

    def norm(self, group: str) -> tuple[Array, Array]:
        """Its offset and its scale."""
        return self.arrays[f"{group}_norm.offset"], self.arrays[f"{group}_norm.scale"]

    def deviations(self) -> Array:
        """(actions,) of raw actions, at temperature 1."""
        shape = NOISE_SHAPE_BOUND * np.tanh(self.arrays["noise_shape"] * NOISE_SHAPE_GAIN)
        return self.arrays["noise"] * np.exp(shape - shape.mean()) / self.norm("action")[1]
