"""Reading a pickle of arrays and plain data, with no code of its choosing run, NumPy's included."""

import io
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from env.spec import InputError


class _Type:
    """Stands for `numpy.dtype`. An array of objects could be made to point anywhere."""

    def __init__(self, code: str, *_: Any) -> None:
        self.dtype = np.dtype(str(code))
        if self.dtype.kind not in "biufU":
            raise InputError(
                f"it holds an array of {self.dtype}, but only numbers and text are read"
            )

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """Stands for `numpy.ndarray`, which a pickle makes empty and then fills."""

    def __init__(self, *_: Any) -> None:
        self.values = np.zeros(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, kind, is_fortran, data = state
        self.values = _from_buffer(data, kind, shape, "F" if is_fortran else "C")


def _from_buffer(data: bytes, kind: _Type, shape: Any = (), order: Any = "C") -> Any:
    return np.frombuffer(data, kind.dtype).reshape(shape, order=order)


_STAND_INS: dict[str, Any] = {
    "numpy.ndarray": _Array,
    "numpy.dtype": _Type,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": lambda kind, data: _from_buffer(data, kind),
    "numpy.core.numeric._frombuffer": _from_buffer,  # protocol 5
    "_codecs.encode": lambda text, _: text.encode("latin-1"),  # bytes, in protocol 2
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        whole = f"{module}.{name}"
        if (found := _STAND_INS.get(whole.replace("numpy._core", "numpy.core"))) is None:
            raise InputError(
                f"it names {whole!r:.100}, which is not run; save only NumPy arrays and plain data"
            )
        return lambda *arguments: found(*arguments)  # so that it cannot alter the stand-in


def read_pickle(path: Path, content: bytes) -> dict[str, Any]:
    try:
        table = _Unpickler(io.BytesIO(content)).load()
        return {str(k): v.values if isinstance(v, _Array) else v for k, v in table.items()}
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception:  # a damaged pickle fails in many ways
        raise InputError(f"{path}: truncated, damaged, or not a pickle of a dictionary") from None
