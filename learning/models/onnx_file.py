"""Opening any ONNX file, without letting it reach other files or run anything but arithmetic."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from env.spec import Array, InputError

if TYPE_CHECKING:  # they are slow to import
    import onnx
    import onnxruntime

MAX_BYTES = 2**30
MAX_INPUT_NUMBERS = 2**26  # over all inputs, at batch 1
CHECKSUM_KEY = "kinemimic.sha256"
UNSEALED = "0" * 64  # holds the checksum's place while the file is serialized
_STANDARD_DOMAINS = ("", "ai.onnx")


class GraphError(InputError):
    """The file is ONNX, but its graph cannot be run."""


@dataclass(frozen=True)
class Port:
    """An input or output, as declared."""

    type: str  # NumPy's name
    shape: tuple[int | str, ...]  # a name for each size that is left open


@dataclass(frozen=True, eq=False)
class OnnxFile:
    path: Path
    content: bytes
    opset: int
    inputs: dict[str, Port]
    outputs: dict[str, Port]
    metadata: dict[str, str]

    def run(self, names: Sequence[str], inputs: Mapping[str, Array]) -> list[Array]:
        try:
            return list(self._session.run(list(names), inputs))
        except Exception as error:  # onnxruntime's errors share no base class
            reason = " ".join(str(error).split())
            raise GraphError(f"onnxruntime cannot run {self.path}: {reason:.300}") from None

    def run_on_zeros(self) -> dict[str, Array]:
        """Every output at batch 1, which is how Unity learns a model's constants."""
        shapes = {
            name: [size if isinstance(size, int) else 1 for size in port.shape]
            for name, port in self.inputs.items()
        }
        if sum(map(math.prod, shapes.values())) > MAX_INPUT_NUMBERS:
            raise GraphError(f"its inputs are past the limit of {MAX_INPUT_NUMBERS} numbers")
        feeds = {
            # A mask of zeros would forbid every action.
            name: np.full(shape, name == "action_masks", self.inputs[name].type)
            for name, shape in shapes.items()
        }
        return dict(zip(self.outputs, self.run(list(self.outputs), feeds), strict=True))

    @cached_property
    def _session(self) -> onnxruntime.InferenceSession:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # its errors reach us as exceptions
        options.add_session_config_entry("session.load_model_format", "ONNX")
        return onnxruntime.InferenceSession(
            self.content, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )


def checksum(head: bytes, tail: bytes) -> str:
    """Of a file's bytes before and after the checksum itself."""
    return hashlib.sha256(head + tail).hexdigest()


def read_onnx(path: Path) -> OnnxFile:
    import onnx

    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_BYTES // 2**30} GB")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    try:
        model = onnx.load_model_from_string(content)
        graph = model.graph
        constants = {each.name for each in graph.initializer}  # old files list them as inputs
        file = OnnxFile(
            path,
            content,
            max(each.version for each in model.opset_import if each.domain in _STANDARD_DOMAINS),
            _ports(each for each in graph.input if each.name not in constants),
            _ports(graph.output),
            {_text(each.key): _text(each.value) for each in model.metadata_props},
        )
    except Exception:  # protobuf's own error, or any part missing from what it let through
        raise InputError(
            f"{path}: truncated, damaged, or not an ONNX model; copy or export it again"
        ) from None
    _verify_checksum(file)
    _refuse_reaching_out(path, model)
    return file


def _text(value: str | bytes) -> str:
    """Protobuf hands over a string that is not UTF-8 as bytes."""
    return value.decode() if isinstance(value, bytes) else value


def _ports(values: Iterable[onnx.ValueInfoProto]) -> dict[str, Port]:
    import onnx

    return {
        _text(value.name): Port(
            onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type).name,
            tuple(
                each.dim_value if each.dim_value > 0 else _text(each.dim_param) or "?"
                for each in value.type.tensor_type.shape.dim
            ),
        )
        for value in values
    }


def _verify_checksum(file: OnnxFile) -> None:
    if stored := file.metadata.get(CHECKSUM_KEY):
        head, _, tail = file.content.rpartition(stored.encode())
        if checksum(head, tail) != stored:
            raise InputError(
                f"{file.path}: damaged: its checksum does not match; copy or export it again. "
                f"If you edited it on purpose, delete the metadata entry {CHECKSUM_KEY}"
            )


def _refuse_reaching_out(path: Path, model: onnx.ModelProto) -> None:
    import onnx

    for part in _parts(model):
        if isinstance(part, onnx.TensorProto) and (part.data_location or part.external_data):
            raise InputError(
                f"{path}: it keeps weights in another file, which is not opened; save it as one "
                "file (torch.onnx.export: external_data=False)"
            )
        if isinstance(part, onnx.NodeProto) and (
            part.domain not in _STANDARD_DOMAINS or part.op_type in ("Loop", "Scan")
        ):
            raise InputError(
                f"{path}: it uses {part.op_type!r:.60}; loops and custom operators are not run. "
                "Export it with standard operators only"
            )


def _parts(message: Any) -> Iterator[Any]:
    """Every protobuf message within one: tensors also hide in attributes and subgraphs."""
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield part
                yield from _parts(part)
