"""Recordings made with no display: GIF, MP4 and a standalone page."""

import importlib.util
import io
import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image

from env.formats.files import write_file
from env.spec import Array, InputError, RunError
from kinemimic.viewer import appearance
from kinemimic.viewer.playback import Playback
from kinemimic.viewer.renderer import Renderer

MAX_GIF_PIXELS = 10**9  # all frames are in memory at once, a byte to a pixel
_MAX_GIF_RATE = 50  # browsers slow a faster one down
_GIF_COLORS = 64  # chosen from the first frame
# Of what the first frame may lack, from shaded to sunlit.
_LATER_COLORS = appearance.PROP, appearance.PUSH, appearance.MARKER, appearance.HIT
_LATER_SHADES = np.outer(np.linspace(0.55, 1.15, 7), _LATER_COLORS).clip(0, 255).astype(int)


@dataclass(frozen=True)
class Recording:
    """A recording to be made. Building one refuses what could not be written."""

    path: Path
    frames: int
    rate: float  # frames per second
    size: tuple[int, int]  # width, height

    def __post_init__(self) -> None:
        kind, (width, height) = self.path.suffix.lower(), self.size
        if kind not in _ENCODERS:
            raise InputError(f"--record {self.path}: the name must end in .gif, .mp4 or .html")
        if self.path.is_dir():
            raise InputError(f"--record {self.path} is a folder; name a file")
        if kind == ".gif" and self.rate > _MAX_GIF_RATE:
            raise InputError(f"--record_fps: a GIF shows at most {_MAX_GIF_RATE}; record an .mp4")
        if kind == ".gif" and self.frames * width * height > MAX_GIF_PIXELS:
            raise InputError(
                f"--record {self.path}: too large for a GIF; lower --seconds or --record_size, "
                "or record an .mp4"
            )
        if kind == ".mp4" and importlib.util.find_spec("imageio_ffmpeg") is None:
            raise InputError('MP4 needs the video extra; in a clone, run: pip install ".[video]"')
        if kind == ".mp4" and (width % 2 or height % 2):
            raise InputError(f"--record_size {width} {height}: an MP4 needs even numbers")

    def write(self, playback: Playback) -> None:
        write_file(self.path, _ENCODERS[self.path.suffix.lower()](self, playback))


def _pictures(recording: Recording, playback: Playback) -> Iterator[Array]:
    renderer = Renderer(playback.character, *recording.size, playback.figure)
    for frame in playback.frames(recording.frames, recording.rate):
        prop = None if frame.prop_pose is None else (playback.prop, frame.prop_pose)
        more = prop, playback.ground, frame.push, frame.marker_color
        yield renderer.render(frame.pose, frame.reference_pose, frame.marker, *more)


def _gif(recording: Recording, playback: Playback) -> bytes:
    """One palette and no dithering, so that nothing flickers and flat areas compress."""
    pictures = map(Image.fromarray, _pictures(recording, playback))
    first = next(pictures)
    palette = first.quantize(_GIF_COLORS, Image.Quantize.MAXCOVERAGE, kmeans=1)
    palette.putpalette([*(palette.getpalette() or ()), *_LATER_SHADES.ravel().tolist()])
    first, *rest = (
        each.quantize(palette=palette, dither=Image.Dither.NONE)
        for each in chain([first], pictures)
    )
    # GIF counts in hundredths of a second. Rounding the times, not the gaps, keeps real time.
    times = 10 * np.rint(np.arange(recording.frames + 1) * 100 / recording.rate)
    gaps = np.diff(times).tolist()
    content = io.BytesIO()
    first.save(
        content,
        "GIF",
        save_all=True,
        append_images=rest,
        duration=gaps if rest else gaps[0],
        loop=0,
    )
    return content.getvalue()


def _mp4(recording: Recording, playback: Playback) -> bytes:
    import imageio_ffmpeg

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "video.mp4")
        try:
            writer = imageio_ffmpeg.write_frames(
                str(path), recording.size, fps=recording.rate, quality=7, macro_block_size=1
            )
            with closing(writer):
                writer.send(None)
                for picture in _pictures(recording, playback):
                    writer.send(picture)
            return path.read_bytes()
        except (OSError, RuntimeError) as error:
            raise RunError(f"ffmpeg could not write the video: {error}") from None


def _page(recording: Recording, playback: Playback) -> bytes:
    from kinemimic.viewer.server import serving
    from kinemimic.viewer.viewport import Viewport

    with serving("127.0.0.1", 0) as server:  # viser records only what passes through a server
        viewport = Viewport(server, playback)
        serializer = server.get_scene_serializer()
        for frame in playback.frames(recording.frames, recording.rate):
            viewport.show(frame)
            serializer.insert_sleep(1 / recording.rate)
        return serializer.as_html().encode()


_ENCODERS = {".gif": _gif, ".mp4": _mp4, ".html": _page}
