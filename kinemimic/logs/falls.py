"""Where in its clips a run's episodes fall: a file beside the log, with a line to each score."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from pydantic import Field, ValidationError

from env.formats.files import read_text, write_file
from env.spec import Array, InputError, Settings, log
from kinemimic.logs import FALLS_NAME, LOG_NAME, MAX_LOG_BYTES

if TYPE_CHECKING:
    from env.motion.clips import Clip
    from learning.score import EpisodeSpan

_ROWS = 40  # of the picture
_RECENT_EPISODES = 300
_WINDOW, _STRIDE = 1.0, 0.25  # s: falls this near each other have one cause
_RUN_UP = 1.0  # s; an episode that starts later may have been dropped past the cause
_LEAST_ARRIVALS, _BLOCKED_SHARE = 8, 0.8


class ClipNote(Settings):
    name: str
    seconds: float = Field(gt=0, le=1e6)
    loops: bool
    take: str | None = None  # the file that it was imported from
    start: float = 0.0  # as in its `Source`
    speed: float = 1.0

    def take_time(self, time: float) -> float:
        return self.start + self.speed * time


class _Header(Settings):
    version: Literal[1]
    clips: list[ClipNote] = Field(min_length=1)


class _Line(Settings):
    samples: int
    episodes: list[tuple[int, float, float, bool]] = Field(min_length=1)  # each a `EpisodeSpan`


class Block(NamedTuple):
    """A moment that hardly any episode gets past."""

    clip: ClipNote
    time: float  # s
    arrivals: int
    fallen: int


class FallsWriter:
    def __init__(self, folder: Path, clips: Sequence[Clip]) -> None:
        self._path = folder / FALLS_NAME
        self._header = _Header(version=1, clips=list(map(_note, clips))).model_dump_json() + "\n"

    def begin(self, samples: int) -> None:
        """Keep what the file holds up to `samples`, where a resumed run goes on from."""
        kept = [line.model_dump_json() + "\n" for line in self._lines() if line.samples <= samples]
        if kept:
            write_file(self._path, "".join([self._header, *kept]).encode())
        else:
            self._path.unlink(missing_ok=True)

    def write(self, spans: Sequence[EpisodeSpan], samples: int) -> None:
        episodes = [(c, round(start, 2), round(end, 2), fell) for c, start, end, fell in spans]
        line = _Line(samples=samples, episodes=episodes).model_dump_json() + "\n"
        # The log's own writer says when the disk is full.
        with suppress(OSError), self._path.open("ab") as file:
            file.write((line if file.tell() else self._header + line).encode())

    def _lines(self) -> Iterator[_Line]:
        with suppress(InputError, ValueError):
            yield from _parse(self._path)[1]


@dataclass(frozen=True)
class Falls:
    clips: list[ClipNote]
    samples: Array  # (scores,)
    episodes: list[Array]  # for each score, (episodes, 4): clip, start, end, fell

    @cached_property
    def offsets(self) -> Array:
        """(clips + 1,) seconds at which each clip starts, if they lie end to end."""
        return np.cumsum([0.0, *(clip.seconds for clip in self.clips)])

    def shares(self) -> tuple[Array, Array]:
        """The rows' edges in seconds, and (scores, rows): the share of the visits to a row that
        end in a fall there; NaN if there is no visit."""
        edges = np.linspace(0, self.offsets[-1], _ROWS + 1)
        shares = np.full((len(self.episodes), _ROWS), np.nan)
        for row, episodes in zip(shares, self.episodes, strict=True):
            clips, starts, ends, fell = self._laps(episodes).T
            first, last = (
                np.minimum((self.offsets[clips.astype(int)] + each) / edges[1], _ROWS - 1)[:, None]
                for each in (starts, ends)
            )
            rows = np.arange(_ROWS)
            visits = ((first < rows + 1) & (last >= rows)).sum(axis=0)
            np.divide(fell @ (np.floor(last) == rows), visits, out=row, where=visits > 0)
        return edges, shares

    def blocks(self) -> list[Block]:
        """In the latest episodes, and in the order of the clips."""
        counts = np.cumsum([len(each) for each in reversed(self.episodes)])
        is_late = self.samples >= 0.75 * self.samples[-1]
        count = min(counts.searchsorted(_RECENT_EPISODES) + 1, is_late.sum())
        laps, blocks = self._laps(np.vstack(self.episodes[-count:])), []
        for index, clip in enumerate(self.clips):
            _, starts, ends, fell = laps[laps[:, 0] == index].T
            free_from = 0.0
            for time in np.arange(0, clip.seconds if fell.any() else 0, _STRIDE):
                came = (starts <= max(time - _RUN_UP, _STRIDE)) & (ends >= time)
                fallen = came & (fell > 0) & (ends < time + _WINDOW)
                is_blocked = fallen.sum() >= _BLOCKED_SHARE * came.sum()
                if is_blocked and came.sum() >= _LEAST_ARRIVALS and time >= free_from:
                    middle = float(np.median(ends[fallen]))
                    blocks.append(Block(clip, middle, int(came.sum()), int(fallen.sum())))
                    free_from = time + _WINDOW
        return blocks

    def _laps(self, episodes: Array) -> Array:
        """The same, with each cycle of a loop as an episode of its own."""
        laps = []
        for index, start, end, fell in episodes.tolist():
            clip = self.clips[int(index)]
            cycles = int(end // clip.seconds) if clip.loops else 0
            laps += [(index, start * (n == 0), clip.seconds, 0) for n in range(min(cycles, 1000))]
            end = min(end - cycles * clip.seconds, clip.seconds)
            laps.append((index, start * (cycles == 0), end, fell))
        return np.array(laps)


def read_falls(log_path: Path) -> Falls | None:
    """Those of the run whose log this is, if it has any. The log is of use without them."""
    path = log_path.with_name(FALLS_NAME)
    if log_path.name != LOG_NAME or not path.is_file():
        return None
    try:
        header, lines = _parse(path)
    except (InputError, ValueError) as error:
        reason = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        log.warning("%s is damaged, or from a later Kinemimic, and is left out: %s", path, reason)
        return None
    episodes = [np.array(line.episodes) for line in lines]
    return Falls(header.clips, np.array([n.samples for n in lines]), episodes) if lines else None


def _parse(path: Path) -> tuple[_Header, list[_Line]]:
    *whole, _torn = read_text(path, MAX_LOG_BYTES).split("\n")
    first, *rest = [line for line in whole if line.strip()] or [""]
    header, lines = _Header.model_validate_json(first), list(map(_Line.model_validate_json, rest))
    if not all(0 <= each[0] < len(header.clips) for line in lines for each in line.episodes):
        raise ValueError("an episode is of a clip that is not listed")
    return header, lines


def _note(clip: Clip) -> ClipNote:
    note = ClipNote(name=clip.name, seconds=clip.seconds, loops=clip.loops)
    if not (source := clip.source):
        return note
    origin = {"take": source["file"], "start": source["start"], "speed": source["speed"]}
    return note.model_copy(update=origin)
