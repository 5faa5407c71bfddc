"""When a run is scored, moves to the judge, and stops."""

from dataclasses import asdict, replace

import numpy as np
import pytest

from learning.phases import Phase
from learning.schedule import Schedule
from learning.score import Score
from learning.settings import AgentSettings, RunSettings
from tests import toy

BATCH = 8192


def phases(drill=0, hardening=0, is_required=False):
    """Those with no samples are left out."""
    first = {"is_vectorized": True, "is_pretraining": True, "test_cost": 40.0}
    return [
        Phase("search", **first),
        Phase("drill", "falls" if drill else "never", drill, 0.8, **first),
        Phase("hardening", "holds" if hardening else "never", hardening, 1, is_required, **first),
        Phase("transfer", "lags"),
    ]


def score(value, survival, episodes, steps):
    played = episodes * steps
    return Score(episodes, round(survival * episodes), played, value * played, value * episodes)


def play(probed, judged=None, same=None, hardening=0, averaged=0, **run):
    """Drive a schedule as the trainer does. Each curve gives (return, survival) for the millions
    of samples in all, and on the judge. Returns the ending, those two counts, and the tests."""
    listed = phases(hardening=hardening)
    schedule = Schedule(AgentSettings(averaged_share=averaged), RunSettings(**run), listed)
    samples = on_judge = tests = 0
    while samples < 10**8:
        progress, where = schedule.progress(samples, 0, 0), (samples / 1e6, on_judge / 1e6)
        if schedule.has_budget and progress >= 1:
            return "budget", *where, tests
        if schedule.wants_probe(samples, progress):
            schedule.record_probe(score(*probed(*where), 128, 150), samples, progress)
        if schedule.wants_test(samples, progress):
            tests += 1
            result = score(*(judged or probed)(*where), 8, 600)
            result = replace(result, pretraining=score(*(same or probed)(*where), 8, 600))
            if ending := schedule.record_test(result, samples, progress):
                return ending, *where, tests
        on_judge += BATCH * (not schedule.phase(progress).is_pretraining)
        samples += BATCH
        schedule.advance(BATCH)
    raise AssertionError("it never stops")


def comes_at(found):
    return lambda millions, _: (0.9, 1.0) if millions >= found else (0.1, 0.0)


@pytest.mark.parametrize(("found", "least", "most"), [(0.3, 1.3, 2.0), (2, 6, 7.2), (5, 8, 9)])
def test_a_skill_that_comes_later_is_refined_for_longer_and_the_judge_only_tests(
    found, least, most
):
    ending, millions, on_judge, tests = play(comes_at(found))
    assert (ending, on_judge) == ("converged", 0)
    assert least <= millions <= most
    assert tests <= 5


def test_a_score_that_still_rises_keeps_the_run_going():
    ending, millions, *_ = play(lambda m, _: (min(0.6 + 0.05 * m, 0.9), 1.0))
    assert ending == "converged" and 6 < millions < 8


def test_averaged_weights_end_a_run_with_its_schedules_if_it_is_sturdy():
    def rising(survival):
        return lambda m, _: (min(0.6 + 0.05 * m, 0.9), survival)

    assert play(rising(1.0), averaged=0.2)[:2] == ("converged", pytest.approx(1, abs=0.01))
    assert play(rising(0.97), averaged=0.2)[1] > 6
    assert play(rising(1.0), search_samples=10**6, averaged=0.2)[1] == pytest.approx(
        1 / 6, abs=0.01
    )


@pytest.mark.parametrize("level", [(0.1, 0.0), (0.3, 1.0), (0.8, 0.85)])
def test_falling_or_lying_still_is_never_called_a_skill(level):
    assert play(lambda *_: level)[0] == "stalled"


def test_a_target_stops_the_run_early_or_is_said_to_be_missed():
    assert play(comes_at(0.3), target_return=0.85)[:2] == ("target", pytest.approx(0.4, abs=0.2))
    assert play(comes_at(0.3), target_return=0.95)[0] == "stalled"


@pytest.mark.parametrize("lagging", [(0.8, 1.0), (0.9, 0.6)])
def test_training_moves_to_a_judge_that_lags_until_it_has_caught_up(lagging):
    ending, _, on_judge, _ = play(comes_at(0.3), lambda _, j: (0.9, 1.0) if j > 0.1 else lagging)
    assert ending == "converged" and 0.1 < on_judge < 0.2
    ending, _, on_judge, _ = play(comes_at(0.3), lambda *_: lagging)
    assert ending == "stalled" and on_judge < 0.4


def test_a_test_whose_starts_are_hard_on_both_engines_is_no_gap():
    def hard(*_):
        return 0.75, 0.75

    ending, _, on_judge, _ = play(comes_at(0.3), hard, same=hard)
    assert (ending, on_judge) == ("converged", 0)


def test_a_skill_with_a_few_impossible_starts_is_carried_over_too():
    on_judge = play(lambda *_: (0.8, 0.88), lambda _, j: (0.8, 0.88 if j > 0.1 else 0.4))[2]
    assert 0.1 < on_judge < 0.2


@pytest.mark.parametrize(
    ("level", "run", "drills"),
    [
        ((0.8, 0.88), {}, 1),
        ((0.8, 0.97), {}, 0),
        ((0.1, 0.0), {}, 0),
        ((0.8, 0.88), {"max_samples": 10**7}, 0),
    ],
)
def test_only_a_skill_that_is_found_but_falls_is_drilled_and_only_once(level, run, drills):
    schedule = Schedule(AgentSettings(), RunSettings(**run), phases(drill=6_000_000))
    exploration = []
    for samples in range(BATCH, 2 * 10**7, 10 * BATCH):
        schedule.advance(10 * BATCH)
        schedule.record_probe(score(*level, 128, 150), samples, 0.0)
        exploration.append(schedule.exploration_progress(schedule.progress(samples, 0, 0)))
    assert (np.diff(exploration) < 0).sum() == drills
    assert exploration[-1] == (0.8 if drills else 1.0)


def test_a_budget_gives_the_judge_its_last_part_only_if_it_lags():
    assert play(comes_at(0.3), max_samples=5 * 10**6)[2] == 0
    on_judge = play(comes_at(0.3), lambda *_: (0.7, 1.0), max_samples=5 * 10**6)[2]
    assert on_judge == pytest.approx(0.1, abs=0.01)


def test_the_trainer_saves_what_was_tested_and_logs_what_was_probed():
    def make_env(purpose, count):
        return (toy.Tethered if purpose == "test" else toy.Drift)(count)

    run = {"max_samples": 24_000, "test_share": 0.5}
    _, notebook = toy.train(run=run, make_env=make_env, phases=phases())
    assert notebook.rows[-1]["Probe_Return"] > 0.9
    assert notebook.rows[-1]["Normalized_Return"] == notebook.scores[-1]
    assert max(notebook.scores) < 0.7  # on the judge, the point is wanted elsewhere


def test_hardening_follows_a_skill_that_holds_for_just_its_span_and_no_other():
    plain = play(comes_at(0.3))[1]
    ending, millions, *_ = play(comes_at(0.3), hardening=4_000_000)
    assert ending == "converged" and 4 <= millions - plain <= 4.3
    shaky = lambda *_: (0.8, 0.85)  # noqa: E731
    assert play(shaky, hardening=4_000_000) == play(shaky)


@pytest.mark.parametrize(
    ("run", "is_asked", "hardens"),
    [
        ({"max_samples": 10**7}, False, True),
        ({"max_samples": 10**6}, False, False),
        ({"max_samples": 10**6}, True, True),
        ({"max_minutes": 600}, False, True),
        ({"max_minutes": 1}, False, False),
        ({"max_samples": 10**7, "target_return": 0.99}, False, False),
    ],
)
def test_a_budget_with_room_hardens_from_the_second_probe_that_holds(run, is_asked, hardens):
    listed = phases(hardening=1, is_required=is_asked)
    schedule, states = Schedule(AgentSettings(), RunSettings(**run), listed), []
    for number, survival in enumerate((0.2, 1.0, 1.0, 0.5), start=1):
        samples = number * 10**5
        schedule.state.next_test = 10**9
        progress = schedule.progress(samples, samples / 50_000, 0)
        schedule.record_probe(score(0.9 * survival, survival, 128, 150), samples, progress)
        states.append((schedule.phase(progress).name == "hardening", schedule.state.wants_test))
    # A test keeps the policy from before the pushes.
    assert states == [(False, False), (False, False), (hardens, hardens), (hardens, False)]
    assert schedule.is_hardened(0.95) == hardens and not schedule.is_hardened(0.5)


def test_phases_of_one_kind_follow_one_another_and_a_checkpoint_keeps_the_place():
    first, *_ = phases()
    listed = [first, *(replace(first, name=n, when="holds", samples=10**6) for n in ("a", "b"))]
    schedule, seen, ending, samples = Schedule(AgentSettings(), RunSettings(), listed), [], None, 0
    while not ending:
        samples, stored = samples + 10 * BATCH, asdict(schedule.state)
        (schedule := Schedule(AgentSettings(), RunSettings(), listed)).restore(stored)
        schedule.advance(10 * BATCH)
        schedule.record_probe(score(0.9, 1.0, 128, 150), samples, 0.0)
        if schedule.wants_test(samples, 0.0):
            ending = schedule.record_test(score(0.9, 1.0, 8, 600), samples, 0.0)
        seen.append(schedule.phase(0.0).name)
    assert ending == "converged" and list(dict.fromkeys(seen)) == ["search", "a", "b"]
    assert seen.count("a") == pytest.approx(10**6 / (10 * BATCH), abs=1)
