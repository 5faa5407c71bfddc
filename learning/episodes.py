"""A packed view of stored segments, and their returns."""

from functools import cached_property
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from env.spec import Array
from learning.networks.device import upload
from learning.rows import Flag, RowLayout


class Episodes:
    """Segments sorted by falling length and packed as torch's `PackedSequence` is.

    Step 0 of every segment comes first, then step 1 of those that have one, and so on. Each
    feature is gathered from the memory on first use, and kept: as an array, or as a tensor from a
    memory on a GPU.
    """

    def __init__(
        self, layout: RowLayout, rows: Tensor, flags: Array, firsts: Array, lengths: Array
    ) -> None:
        order = np.argsort(-lengths, kind="stable")
        self._layout, self._rows, self._flags = layout, rows, flags
        self._firsts, self.lengths = firsts[order], lengths[order]

    def __len__(self) -> int:
        """The number of steps."""
        return int(self.lengths.sum())

    @cached_property
    def batch_sizes(self) -> Array:
        """(longest length,) how many segments have each step."""
        return np.bincount(self.lengths)[:0:-1].cumsum()[::-1]

    @cached_property
    def successors(self) -> Array:
        """(steps,) the row of each one's next step; its own at a segment's end."""
        sizes = self.batch_sizes
        rows, now = np.arange(sizes.sum()), sizes.repeat(sizes)
        places = rows - (sizes.cumsum() - sizes).repeat(sizes)
        return np.where(places < np.append(sizes[1:], 0).repeat(sizes), rows + now, rows)

    @cached_property
    def next_rows(self) -> Array:
        """(steps,) where each one leads: a row of `observations`, then of `final_observations`."""
        is_last = self.successors == np.arange(len(self))
        return np.where(is_last, len(self) + self._places[1], self.successors)

    @cached_property
    def states(self) -> Array:
        """(steps, size) the true state, before each step."""
        return self.group("state") if "state" in self._layout.groups else self.observations

    @cached_property
    def next_states(self) -> Array:
        return self._gather(self._slots + 1, self._layout.groups.get("state", self._layout.inputs))

    @cached_property
    def observations(self) -> Array:
        """(steps, inputs) each followed by any recurrent state, and any group `critic`."""
        return self._gather(self._slots, self._layout.inputs)

    @cached_property
    def actions(self) -> Array:
        return self._gather(self._slots, self._layout.action)

    @cached_property
    def rewards(self) -> Array:
        return self._gather(self._slots, self._layout.reward)

    @cached_property
    def log_probabilities(self) -> Array:
        return self._gather(self._slots, self._layout.log_probability)

    @cached_property
    def temperatures(self) -> Array:
        return self._gather(self._slots, self._layout.temperature)

    @cached_property
    def exploring(self) -> Array:
        return self._flags[self._slots] & Flag.EXPLORING > 0

    @cached_property
    def taught(self) -> Array:
        return self._flags[self._slots] & Flag.TAUGHT > 0

    @cached_property
    def failed(self) -> Array:
        return self._flags[self._slots] & Flag.FAILED > 0

    @cached_property
    def is_terminal(self) -> Array:
        """(steps,) whether it ended in a failure or a success, so that no state has a value."""
        return self._flags[self._slots] & (Flag.FAILED | Flag.SUCCEEDED) > 0

    def group(self, name: str) -> Array:
        """(steps, size) a group of observations, before each step."""
        return self._gather(self._slots, self._layout.groups[name])

    def next_group(self, name: str) -> Array:
        """The same after each step."""
        return self._gather(self._slots + 1, self._layout.groups[name])

    @cached_property
    def final_observations(self) -> Array:
        """(segments, observations) the state that each segment's last step led to."""
        return self._gather(self._firsts + self.lengths, self._layout.inputs)

    def returns(
        self,
        values: Tensor,
        final_values: Tensor,
        discount: float,
        td_lambda: float,
        success_value: float | None = 1.0,
        average_reward: Any = None,
    ) -> Tensor:
        """(steps,) TD(lambda) returns of rewards times (1 - discount), so within [0, 1].

        `values` are those of `observations`. A segment that timed out or was cut goes on from its
        `final_values`; after a failure comes 0, and after success `success_value`. An
        `average_reward` is subtracted from both and from each reward, and nothing is discounted.
        """
        endings = np.array([self._endings & flag > 0 for flag in (Flag.FAILED, Flag.SUCCEEDED)])
        rewards, (failed, succeeded) = (upload(x, values.device) for x in (self.rewards, endings))
        ahead = (
            final_values * (1 - failed - succeeded) + self._at_the_end(success_value) * succeeded
        )
        scale = 1 - discount
        if average_reward is not None:
            # Were a fall worth 0 here too, it would be as good as an average state.
            ahead -= average_reward * (failed + succeeded)
            rewards, discount = rewards - average_reward, 1.0
        returns, end = scale * rewards, len(rewards)
        for count in self.batch_sizes[::-1].tolist():
            step, end = slice(end - count, end), end - count
            own = returns[step].add_(ahead[:count], alpha=discount)
            torch.lerp(values[step], own, td_lambda, out=ahead[:count])
        return returns

    def average_reward(self, discount: float, success_value: float | None) -> Any:
        """The `average_reward` at which `returns` gain nothing over these segments.

        A failure or a success counts as 1 / (1 - discount) more steps, of its own value.
        """
        falls, successes = (
            np.count_nonzero(self._endings & flag) / (1 - discount)
            for flag in (Flag.FAILED, Flag.SUCCEEDED)
        )
        total = self.rewards.sum() + self._at_the_end(success_value) * successes
        return total / (len(self) + falls + successes)

    def _at_the_end(self, success_value: float | None) -> Any:
        return self.rewards.sum() / max(len(self), 1) if success_value is None else success_value

    def pack(self, segments: Array) -> tuple[Array, Array]:
        """The rows of just these segments, which are packed too, and their batch sizes."""
        steps, owners = self._places
        rows = np.flatnonzero(np.isin(owners, segments))
        return rows, np.bincount(steps[rows])

    def _gather(self, slots: Array, columns: slice | int) -> Array:
        places = upload(slots % len(self._rows), self._rows.device, torch.int64)
        gathered = self._rows[:, columns].index_select(0, places)
        return gathered.numpy() if gathered.is_cpu else cast(Array, gathered)

    @cached_property
    def _endings(self) -> Array:
        """(segments,) the flags of each one's last step."""
        return self._flags[(self._firsts + self.lengths - 1) % len(self._rows)]

    @cached_property
    def _places(self) -> tuple[Array, Array]:
        """Each row's step, and its segment."""
        sizes = self.batch_sizes
        steps = np.repeat(np.arange(len(sizes)), sizes)
        return steps, np.arange(len(steps)) - np.repeat(sizes.cumsum() - sizes, sizes)

    @cached_property
    def _slots(self) -> Array:
        steps, segments = self._places
        return (self._firsts[segments] + steps) % len(self._rows)
