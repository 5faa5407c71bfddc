"""Which of a run's policies are kept, and under what names."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from env.spec import InputError, log
from kinemimic.policy.loader import POLICY_NAME, read_file

# By whether it is hardened. A run that has both kinds keeps the best of each.
KIND_NAMES = {False: "agent0_tracking.pt", True: "agent0_hardened.pt"}
_STURDY_WORTH = 0.04  # of return, that a hardened policy may lose and still be the run's own
_PROBE_GAIN = 0.01  # for which a policy is saved before its test
Record = dict[str, Any]  # a policy file's `training`


class _Saved(NamedTuple):
    record: Record
    content: bytes


class SavedPolicies:
    """`POLICY_NAME` is the best tested policy or, until the next test, one that a probe shows to
    be better. So a skill can be watched, and survives a kill, as soon as it is found."""

    def __init__(self, folder: Path, write: Callable[[Path, bytes], None], keeps_latest: bool):
        self._folder, self._write, self._keeps_latest = folder, write, keeps_latest
        self._best: dict[bool, _Saved] = {}  # by whether it is hardened
        self.record: Record = {}  # of `POLICY_NAME`

    def restore(self) -> None:
        """The files may be newer, and so better, than the checkpoint knows."""
        for path in (self._folder / name for name in (*KIND_NAMES.values(), POLICY_NAME)):
            if path.exists():
                try:
                    self.record = record = read_file(path).training
                except InputError as error:
                    log.warning("%s. A later test replaces it", error)
                    continue
                if "normalized_return" in record:
                    self._best[record.get("is_hardened", False)] = _Saved(record, path.read_bytes())

    def offer(self, record: Record, content: Callable[[], bytes]) -> None:
        if "normalized_return" not in record:
            saved = self.record.get("probe_return") or self.record.get("normalized_return", -1.0)
            if self._keeps_latest or record["probe_return"] > saved + _PROBE_GAIN:
                self._save(_Saved(record, content()))
            return
        kind, best = record.get("is_hardened", False), self._best
        if self._keeps_latest or kind not in best or _gain(record, best[kind].record) > 0:
            best[kind] = _Saved(record, content())
            for each in best if len(best) > 1 else ():
                self._write(self._folder / KIND_NAMES[each], best[each].content)
        if len(best) > 1:
            kind = _gain(best[True].record, best[False].record) > 0
        if best[kind].record is not self.record:
            self._save(best[kind])

    def other(self) -> tuple[Path, Record] | None:
        """The best of the kind that `POLICY_NAME` is not."""
        kind = not self.record.get("is_hardened", False)
        has_both = len(self._best) > 1
        return (self._folder / KIND_NAMES[kind], self._best[kind].record) if has_both else None

    def _save(self, policy: _Saved) -> None:
        self._write(self._folder / POLICY_NAME, policy.content)
        self.record = policy.record


def _gain(new: Record, old: Record) -> float:
    """A test's few starts can miss what a probe's many show, so both count."""
    scores = [key for key in ("normalized_return", "probe_return") if key in new and key in old]
    worth = _STURDY_WORTH * (new.get("is_hardened", False) - old.get("is_hardened", False))
    return sum(new[key] - old[key] + worth for key in scores)
