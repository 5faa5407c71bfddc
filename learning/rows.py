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
        after_inputs = spec.observation_size + recurrent_size
        after_actions = after_inputs + spec.action_size
        self.observation = slice(0, spec.observation_size)
        self.hidden = slice(spec.observation_size, after_inputs)  # the state that it was met in
        self.inputs = slice(0, after_inputs)  # both
        self.action = slice(after_inputs, after_actions)
        self.reward = after_actions
        self.log_probability = after_actions + 1  # of the action, when it was taken
        self.temperature = after_actions + 2  # at which it was drawn
        self.width = after_actions + 3 + (spec.style.size if spec.style else 0)
        self.style = slice(after_actions + 3, self.width)
