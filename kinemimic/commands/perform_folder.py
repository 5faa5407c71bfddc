"""The part of `perform` that does a folder, on all cores, and only what is missing."""

import json
import logging
import multiprocessing
import signal
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import replace
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from tqdm import tqdm

from env.formats import ownership
from env.formats.files import ROBOT_MOTIONS, format_of
from env.formats.motion_file import MAX_CLIPS, TAKE_SUFFIXES, files_in
from env.rigs.files import output_suffix
from env.spec import InputError, RunError, log
from kinemimic.commands import Outcome
from kinemimic.commands.performer import Performer, PerformSettings, given_files
from kinemimic.config.script import load_script
from kinemimic.config.values import Config
from kinemimic.training import launch

RECORD_NAME = "outcomes.jsonl"  # a line is added for each result
_IDLE_KEYS = "out", "overwrite", "quiet", "arg_file"  # which change no result
_COLUMNS = {"root_error_cm": "root, cm", "end_error_cm": "end, cm", "joint_error_cm": "joints, cm"}
Result = dict[str, Any]
_performer: Performer  # a worker's own


def takes_in(config: Config, folder: Path) -> list[Path]:
    """Its clips too, but no notes, and not the rig."""
    suffixes = *TAKE_SUFFIXES, ".txt", *[*ROBOT_MOTIONS] * ("character_files" in config)
    given = {path.resolve() for path in given_files(config).values()}
    files = [each for each in files_in(folder, suffixes) if each.resolve() not in given]
    takes = [each for each in files if each.suffix.lower() != ".txt" or format_of(each)]
    if not 0 < len(takes) <= MAX_CLIPS:
        raise InputError(
            f"{folder} has {len(takes):,} takes, and must have 1 to {MAX_CLIPS:,}; subfolders are "
            "not read"
        )
    return takes


def run(config: Config, folder: Path, out: Path) -> Outcome:
    performer, takes = Performer(config), takes_in(config, folder)
    if out.is_file() or out.suffix.lower() in (".bvh", ".glb"):
        raise InputError(f"--out {out}: {folder} is a folder, so name a folder for its results")
    performer.refuse_an_input(out, folder)
    load_script(config, performer.policy.scene)  # a bad key is refused once, not for each take
    outs = _result_paths(takes, out, _suffix(config, performer))
    files = given_files(config)
    keys = {key: x for key, x in config.values.items() if key not in _IDLE_KEYS}
    keys |= {key: ownership.sha256(path) for key, path in files.items() if path.is_file()}
    made_from = {
        take: f"{outs[take].name} {_digest(take)} {sorted(keys.items())}" for take in takes
    }

    known = _read_record(record := out / RECORD_NAME)
    results = {
        take: known[made_from[take]] | {"out": str(outs[take])}
        for take in takes
        if outs[take].exists() and made_from[take] in known
    }
    if results:
        log.info("%d of the %d are in %s already", len(results), len(takes), out)
    missing = {take: outs[take] for take in takes if take not in results}
    is_quiet = log.level > logging.INFO or not missing or None  # None: unless on a terminal
    with tqdm(total=len(takes), initial=len(results), unit="take", disable=is_quiet) as bar:
        for take, result in _perform_all(config, missing):
            results[take] = result
            if result["outcome"] != "refused":
                with record.open("a") as file:  # after a new line, since the last may be torn
                    file.write("\n" + json.dumps(result | {"from": made_from[take]}))
            bar.set_postfix_str(f"{take.name}: {result['outcome']}", refresh=False)
            bar.update()
            if bar.disable:
                log.info("%d/%d  %s: %s", len(results), len(takes), take.name, result["outcome"])
    rows = [results[take] for take in takes]
    is_good = all(row["outcome"] in ("performed", "assisted") for row in rows)
    return Outcome(_table(rows, out), {"out": str(out), "takes": rows}, int(not is_good))


def _read_record(path: Path) -> dict[str, Result]:
    """The last result in each file, by what it was made from."""
    last = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError, LookupError, TypeError):
            result = json.loads(line)
            last[Path(result["out"]).name] = result.pop("from"), result
    return dict(last.values())


def _digest(take: Path) -> str:
    """One that cannot be read is refused in its turn."""
    with suppress(OSError):
        return ownership.sha256(take)
    return ""


def _suffix(config: Config, performer: Performer) -> str:
    asked = config.build(PerformSettings).format
    is_robot = performer.policy.scene.character.has_servos
    if "rig" not in config:
        if asked in ("csv", "npz") and not is_robot:
            raise InputError(f"--format {asked} is a robot's; give bvh, glb or txt")
        return f".{asked or ('csv' if is_robot else 'bvh')}"
    suffix = output_suffix(rig := config.find("rig"))
    if asked and f".{asked}" != suffix:
        raise InputError(f"--format {asked}: with --rig {rig.name}, the results are {suffix} files")
    return suffix


def _result_paths(takes: list[Path], out: Path, suffix: str) -> dict[Path, Path]:
    """Takes that share a stem, in any letter case, keep their whole names."""
    stems = Counter(take.stem.lower() for take in takes)
    return {
        take: out / f"{take.stem if stems[take.stem.lower()] == 1 else take.name}{suffix}"
        for take in takes
    }


def _perform_all(config: Config, outs: dict[Path, Path]) -> Iterator[tuple[Path, Result]]:
    """As each is done. A process that dies takes its pool with it, so those that it might have
    been on are then tried alone."""
    workers, left = launch.core_count(), dict(outs)
    while left:
        for take, result in _in_a_pool(config, dict(left), workers):
            del left[take]
            yield take, result
        for take in list(left)[: 2 * workers + 1]:
            alone = dict(_in_a_pool(config, {take: left.pop(take)}, 1))
            yield take, alone.get(take) or _refused(take, "its process died; is memory short?")


def _in_a_pool(
    config: Config, outs: dict[Path, Path], workers: int
) -> Iterator[tuple[Path, Result]]:
    config = replace(config, values=dict(config.values))  # which can be pickled
    context, others = multiprocessing.get_context("spawn"), multiprocessing.active_children()
    with ProcessPoolExecutor(min(workers, len(outs)), context, _start, (config,)) as pool:
        try:
            futures = {pool.submit(_perform, config, *each): each[0] for each in outs.items()}
            for future in as_completed(futures):
                with suppress(BrokenProcessPool):
                    yield futures[future], future.result()
        finally:  # on Ctrl-C, do not wait for a take that trains
            pool.shutdown(wait=False, cancel_futures=True)
            for child in set(multiprocessing.active_children()).difference(others):
                child.terminate()


def _start(config: Config) -> None:
    global _performer
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    _performer, log.propagate = Performer(config), False


def _perform(config: Config, take: Path, out: Path) -> Result:
    log.handlers = [warnings := BufferingHandler(capacity=1000)]
    try:
        with ownership.guarding(config.deferring(["overwrite"]).values.get("overwrite", False)):
            result = _performer.write(take, out, lambda *_: None)
    except (InputError, RunError, OSError, MemoryError) as error:
        return _refused(take, str(error).removeprefix(f"{take}: "))
    except Exception as error:  # a fault of ours must not cost the other takes either
        return _refused(take, f"{error!r}; perform it alone to see more")
    said = [each.getMessage().removeprefix(f"{take}: ") for each in warnings.buffer]
    notes = [*result.pop("lines")[1:-1], *filter(None, [result.pop("warning")]), *said]
    return result | {"notes": notes}


def _refused(take: Path, reason: str) -> Result:
    return {"name": take.name, "outcome": "refused", "notes": [reason]}


def _table(rows: list[Result], out: Path) -> str:
    width = max(len("take"), *(len(row["name"]) for row in rows))
    lines = [f"{'take':{width}}  {'outcome':9}" + "".join(f"{x:>12}" for x in _COLUMNS.values())]
    for row in rows:
        figures = "".join(f"{row[key]:12.1f}" for key in _COLUMNS if key in row)
        lines.append(f"{row['name']:{width}}  {row['outcome']:9}{figures}".rstrip())
        lines += [f"    {note}" for note in row["notes"]]
    counts = Counter(row["outcome"] for row in rows).most_common()
    total = ", ".join(f"{count} {outcome}" for outcome, count in counts)
    return "\n".join([*lines, f"{total}, in {out}"])
