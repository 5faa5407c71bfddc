"""Inference answered by an ONNX file."""

from __future__ import annotations

import numpy as np

from env.spec import Array, InputError
from learning.inference import Inference, ModelName, Reply
from learning.models.contract import MEANS
from learning.models.onnx_file import OnnxFile
from learning.models.onnx_writer import DEVIATIONS, VALUE


class OnnxInference(Inference):
    """For a file that has passed the contract's checks and has one input.

    Another trainer's file does not tell its deviations, so they are 0; nor has it a critic.
    """

    def __init__(self, file: OnnxFile) -> None:
        self._file = file

    def infer(self, model: ModelName, observations: Array) -> Reply:
        inputs = dict.fromkeys(self._file.inputs, np.ascontiguousarray(observations, np.float32))
        if model == "policy":
            names = [name for name in (MEANS, DEVIATIONS) if name in self._file.outputs]
            means, *deviations = self._file.run(names, inputs)
            return Reply(means, deviations[0] if deviations else np.zeros_like(means[0]), 0)
        if VALUE not in self._file.outputs:
            raise InputError(f"{self._file.path} has no critic: its output {VALUE} is missing")
        return Reply(self._file.run([VALUE], inputs)[0], np.zeros(1, np.float32), 0)
