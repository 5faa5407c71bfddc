"""Inference answered by an ONNX file."""

import numpy as np

from env.spec import Array, InputError
from learning.inference import Inference, ModelName, Reply
from learning.models.contract import DEVIATIONS, MEANS, RECURRENT_IN, RECURRENT_OUT, VALUE
from learning.models.onnx_file import OnnxFile


class OnnxInference(Inference):
    """For a file that has passed the contract's checks and has one observation.

    Another trainer's file does not tell its deviations, so they are 0; nor has it a critic.
    """

    def __init__(self, file: OnnxFile, recurrent_size: int = 0) -> None:
        self._file, self.recurrent_size = file, recurrent_size

    def infer(self, model: ModelName, observations: Array, hidden: Array | None = None) -> Reply:
        file = self._file
        hidden = self.blank(len(observations)) if hidden is None else hidden
        inputs = dict.fromkeys(file.inputs, np.ascontiguousarray(observations, np.float32))
        if self.recurrent_size:
            inputs[RECURRENT_IN] = np.ascontiguousarray(hidden[:, None], np.float32)
        if model == "critic":
            if VALUE not in file.outputs:
                raise InputError(f"{file.path} has no critic: its output {VALUE} is missing")
            return Reply(file.run([VALUE], inputs)[0], np.zeros(1, np.float32), 0, hidden)
        names = [name for name in (MEANS, DEVIATIONS, RECURRENT_OUT) if name in file.outputs]
        outputs = dict(zip(names, file.run(names, inputs), strict=True))
        if self.recurrent_size:
            hidden = outputs[RECURRENT_OUT].reshape(hidden.shape)
        means = outputs[MEANS]
        return Reply(means, outputs.get(DEVIATIONS, np.zeros_like(means[0])), 0, hidden)
