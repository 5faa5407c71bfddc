"""How one step is laid out as a row of numbers and a byte of flags."""

from env.spec import EnvSpec


class Flag:
    """Bits of a row's flags."""

    END = 1  # not a step: the row holds only the observation that its segment led to
    FAILED = 2  # the step ended its episode in failure
    SUCCEEDED = 4  # the step completed its task
    EXPLORING = 8  # the action had noise
    TAUGHT = 16  # the action is a teacher's


class RowLayout:
    """The columns of a row."""

    def __init__(self, spec: EnvSpec, recurrent_size: int = 0) -> None:
        self.width = 0
        self.observation = self._next(spec.observation_size)
        self.hidden = self._next(recurrent_size)  # the state that it was met in
        names = sorted(spec.groups, key=lambda name: name != "critic")
        self.groups = {name: self._next(spec.groups[name].size) for name in names}
        self.inputs = slice(0, self.groups.get("critic", self.hidden).stop)  # a model's
        self.action = self._next(spec.action_size)
        # The action's log probability when it was taken, and the temperature of that draw.
        self.reward, self.log_probability, self.temperature = range(self.width, self.width + 3)
        self.width += 3

    def _next(self, size: int) -> slice:
        self.width += size
        return slice(self.width - size, self.width)
