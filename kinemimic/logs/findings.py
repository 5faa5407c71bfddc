"""What is wrong with a run, in plain words, and which setting to change."""

import math

import numpy as np

from kinemimic.logs.falls import read_falls
from kinemimic.logs.run_log import Column, RunLog, block_means

_TRAIN_STAGE = 2
_LOSSES = ("Critic_Loss", "Actor_Loss")
# Once these have a value they must keep one. Train_Return need not: no episode may have ended.
_ALWAYS_FINITE = (
    *_LOSSES, "KL", "Adv_Mean", "Adv_Std", "Test_Return", "Normalized_Return", "State_Mean",
    "State_Std", "Disc_Loss",
)  # fmt: skip
_NEAR_TOP_SCORE = 0.8
_NEAR_TOP_DEEPMIMIC_RETURN = 420  # 0.7 of a 20 s test at 30 Hz
_MIN_SAMPLES_TO_JUDGE = 300_000
_SKILL_SAMPLES = 1_000_000  # by which even a flip has begun to score
_MAX_KL = 0.5  # over twice the default target
_MIN_STYLE_REWARD = 0.05


def find_problems(log: RunLog) -> list[str]:
    """Each finding starts with a fixed name and a colon. A healthy run has none."""
    # Scores and speed jump when the engine changes or pushes begin, so trends are judged since.
    changes = np.append(log.engine_changes(), np.flatnonzero(log["Hardening"] > 0)[:1])
    current = log.since(int(changes.max())) if changes.size else log
    with np.errstate(all="ignore"):  # a diverged run's numbers overflow
        findings = [
            _nan(log),
            _refused_updates(log),
            _collapse(current) or _plateau(current),
            _blocked_passage(log),
            _excessive_kl(current),
            _weak_critic(current),
            _winning_discriminator(current),
            _refused_samples(log),
            _stale_updates(log),
            _idle_ranks(current),
            _slowdown(current),
        ]
    return [finding for finding in findings if finding]


def _smaller_steps(log: RunLog) -> str:
    if log.is_deepmimic:
        return "ActorStepsize in the agent file"
    return "--target_kl" if log.has("Target_KL") else "--actor_stepsize"


def _recent(log: RunLog, name: str) -> float:
    """The median of the last fifth of a column, and at least of 3 values; else nan."""
    known = log.known(name)
    return float(np.median(known[-max(3, len(known) // 5) :])) if len(known) >= 3 else math.nan


def _has_run_long_enough(log: RunLog) -> bool:
    samples = log.known("Samples")
    return samples.size > 0 and samples[-1] - samples[0] >= _MIN_SAMPLES_TO_JUDGE


def _nan(log: RunLog) -> str | None:
    is_training = ~(log["Stage"] < _TRAIN_STAGE)
    first_rows = {}
    for name, values in log.columns.items():
        is_bad = np.isinf(values)
        if log.is_deepmimic and name in (*_ALWAYS_FINITE, "Train_Return"):
            is_bad = ~np.isfinite(values)  # DeepMimic has a value for each from its first row
        elif name in _ALWAYS_FINITE:
            is_due = np.logical_or.accumulate(np.isfinite(values))
            if name in _LOSSES and not is_due[-1] and is_training.sum() >= 3:
                is_due = is_training
            is_bad |= np.isnan(values) & is_due & is_training
        if is_bad.any():
            first_rows[name] = int(is_bad.argmax())
    if not first_rows:
        return None
    row = min(first_rows.values())
    iteration = log["Iteration"][row]
    when = f"iteration {iteration:.0f}" if math.isfinite(iteration) else f"row {row + 1}"
    remedy = (
        "Lower ActorStepsize and CriticStepsize in the agent file, and start from an earlier model."
        if log.is_deepmimic
        else "Lower --actor_stepsize and --critic_stepsize; if samples are refused too, "
        "raise --num_update_substeps."
    )
    return f"NaN: {', '.join(first_rows)} turned NaN or infinite, first at {when}. {remedy}"


def _refused_updates(log: RunLog) -> str | None:
    count = log.best("Refused_Updates")
    if not count > 0:
        return None
    return (
        f"Refused updates: gradients were NaN or infinite, so {count:,.0f} of the updates had to "
        "be skipped. Lower --actor_stepsize and --critic_stepsize."
    )


def _scores(log: RunLog) -> dict[str, tuple[Column, Column]]:
    """The (samples, value) series that show progress."""
    names = ["Normalized_Return" if log.has("Normalized_Return") else "Test_Return"]
    # DeepMimic's Train_Return is one episode a worker, under a time limit that grows.
    if not log.is_deepmimic or not log.has("Test_Return"):
        names.append("Train_Return")
    scores = {}
    for name in names:
        samples, values = log.series(name)
        is_own = ~(samples < log["Samples"][0])  # not a test carried over from earlier rows
        if is_own.sum() >= 2:
            scores[name] = samples[is_own], values[is_own]
    return scores


def _scatter(values: Column) -> float:
    """The deviation of values about their trend, unmoved by a few jumps; 0 if they are few."""
    if len(values) < 10:
        return 0.0
    steps = np.diff(values)
    return 1.05 * float(np.median(np.abs(steps - np.median(steps))))  # 1.4826 / sqrt(2)


def _collapse(log: RunLog) -> str | None:
    for name, (samples, values) in _scores(log).items():
        if name == "Train_Return" and len(values) < 20:
            continue
        window = max(1, min(len(values) // 20, 10))
        blocks = len(values) // window
        levels = block_means(values, blocks)
        peak, now = levels.max(), levels[-1]
        floor = 0.15 if name == "Normalized_Return" else 10.0  # beginners' scores swing widely
        if now < 0.6 * peak and peak - now > max(floor, 5 * _scatter(levels)):
            kept = (
                "go back to a model saved near the peak"
                if log.is_deepmimic
                else "agent0_model.pt still holds the best tested policy"
            )
            return (
                f"Collapse: {name} fell from {peak:.3g}, near "
                f"{block_means(samples, blocks)[levels.argmax()]:,.0f} samples, to {now:.3g}. "
                f"Lower {_smaller_steps(log)}; {kept}."
            )
    return None


def _is_rising(samples: Column, values: Column) -> bool:
    """Whether a line through the points gains 5%, and more than their scatter explains."""
    position = (samples - samples.mean()) / np.ptp(samples)
    spread = float(position @ position)
    gain = position @ values / spread
    return bool(gain > max(0.05 * abs(values.mean()), 2 * _scatter(values) / np.sqrt(spread)))


def _is_near_the_top(log: RunLog) -> bool:
    """In one of the last three tests, so that one unlucky test does not count."""
    name = "Normalized_Return" if log.has("Normalized_Return") else "Test_Return"
    top = _NEAR_TOP_DEEPMIMIC_RETURN if name == "Test_Return" else _NEAR_TOP_SCORE
    return bool((log.series(name)[1][-3:] >= top).any())


def _plateau(log: RunLog) -> str | None:
    if not _has_run_long_enough(log) or _is_near_the_top(log):
        return None
    halfway = (log.known("Samples")[0] + log.last("Samples")) / 2
    late = {
        name: (samples[samples >= halfway], values[samples >= halfway])
        for name, (samples, values) in _scores(log).items()
    }
    # Falling noise lifts the training return even where the skill never comes.
    tests = late.get("Normalized_Return", (None, []))[1]
    is_stuck = halfway >= _SKILL_SAMPLES / 2 and len(tests) >= 3 and np.ptp(tests) < 0.02
    is_rising = any(len(values) >= 2 and _is_rising(x, values) for x, values in late.values())
    if is_rising and not is_stuck:
        return None
    name = next((name for name, (_, values) in late.items() if len(values) >= 3), None)
    if name is None:
        return None
    if log.is_deepmimic:
        remedy = (
            "Unless that is near the most a test can earn (30 a second), change ActorStepsize "
            "or raise BatchSize in the agent file."
        )
    elif _recent(log, "Fall_Rate") > 0.8 or log.last("Survival_Rate") < 0.2:
        remedy = (
            "Most episodes end in a fall. Check that --fall_contact_bodies lists no body that the "
            "clip puts on the ground, then raise --noise_start or the budget (--max_minutes, "
            "--max_samples)."
        )
    else:
        remedy = "Lower --noise_end to refine the motion, or raise --batch_size."
    return (
        f"Plateau: {name} has stayed near {late[name][1].mean():.3g} since {halfway:,.0f} "
        f"samples. {remedy}"
    )


def _blocked_passage(log: RunLog) -> str | None:
    falls = read_falls(log.path) if _has_run_long_enough(log) else None
    if not (blocks := falls.blocks() if falls else []):
        return None
    (clip, time, arrivals, fallen), *others = blocks
    place, cut = f"{time:.1f} s of {clip.name}", "the clip"
    if clip.take:
        in_take = clip.take_time(time)
        place += f" ({in_take:.1f} s in {clip.take})"
        cut = f"the take with import --end {max(in_take - 1, 0):.1f} or --start {in_take + 1:.1f}"
    more = ", ".join(
        f"{each.time:.1f} s" + f" of {each.clip.name}" * (each.clip != clip) for each in others[:5]
    )
    return (
        f"Blocked passage: of {arrivals} recent episodes that came to {place}, {fallen} fell "
        f"there{f'; also at {more}' * bool(more)}. Watch the second before it with play. If the "
        "clip is sound there, train for longer. If no body could do it, as on a stair or with a "
        f"prop, cut {cut}, or have a force carry the character through: export --assist true."
    )


def _excessive_kl(log: RunLog) -> str | None:
    if not log.has("KL"):
        clipped = _recent(log, "Clip_Frac")
        if not clipped > 0.6:
            return None
        return (
            f"Excessive KL: updates move the policy so far that {clipped:.0%} of samples are "
            f"clipped. Lower {_smaller_steps(log)}."
        )
    kl, target = _recent(log, "KL"), _recent(log, "Target_KL")
    if not (kl > _MAX_KL or (kl > 3 * target and len(log.known("KL")) >= 20)):
        return None
    if math.isnan(target):
        remedy = "Set --target_kl 0.2 so that the learning rate adapts, or lower --actor_stepsize."
    elif kl > 1.5 * target:
        remedy = f"The target is {target:.2g}. Lower --actor_stepsize or --epochs."
    else:
        remedy = "Lower --target_kl to about 0.2."
    return f"Excessive KL: each iteration moves the policy too far, by a KL of {kl:.2g}. {remedy}"


def _weak_critic(log: RunLog) -> str | None:
    explained = _recent(log, "Explained_Variance")
    if not (explained < 0.1 and _has_run_long_enough(log)):
        return None
    return (
        f"Weak critic: Explained_Variance is {explained:.2f}, so the actor learns mostly from "
        "noise. Lower --critic_stepsize if Critic_Loss jumps about, and raise it if not."
    )


def _winning_discriminator(log: RunLog) -> str | None:
    """It may well tell every sample apart; it has won once its reward is flat as well."""
    hits = min(_recent(log, "Disc_Acc_Expert"), _recent(log, "Disc_Acc_Agent"))
    reward = _recent(log, "Disc_Reward_Mean")
    if not (hits > 0.99 and reward < _MIN_STYLE_REWARD and len(log.known("Disc_Loss")) >= 20):
        return None
    remedy = (
        "Raise DiscGradPenalty or lower DiscStepSize in the agent file."
        if log.is_deepmimic
        else "Raise --gradient_penalty, lower --discriminator_stepsize, or give a --teacher_file."
    )
    return (
        f"Discriminator wins: it tells the policy from the clips {hits:.0%} of the time, and the "
        f"style reward of {reward:.2f} gives the policy nothing to climb. {remedy}"
    )


def _refused_samples(log: RunLog) -> str | None:
    refused, samples = log.best("Refused_Samples"), log.best("Samples")
    if not refused > 0 or refused < 0.001 * samples:
        return None
    return (
        f"Refused samples: {refused:,.0f} samples were not finite and were left out, so the "
        "simulation is unstable. Raise --num_update_substeps, or lower --noise_start."
    )


def _stale_updates(log: RunLog) -> str | None:
    stale = log.best("Stale_Updates")
    if not stale > 2 * len(log):
        return None
    return (
        f"Stale updates: the parameter server dropped {stale:,.0f} gradients that came too late. "
        "Raise --max_staleness, or use --param_server sync."
    )


def _idle_ranks(log: RunLog) -> str | None:
    waiting = log.time_share("Time_Wait")
    if not (waiting > 0.3 and len(log) >= 3):
        return None
    if log.has("Batch_Fill"):
        remedy = "Raise --num_envs to fill the inference server's batches, or use --inference local"
    else:
        remedy = "Raise --minibatch_size so that they meet less often, or use --param_server async"
    return (
        f"Idle ranks: ranks spend {waiting:.0%} of their time waiting. Keep --num_workers within "
        f"the free cores. {remedy}."
    )


def _slowdown(log: RunLog) -> str | None:
    rates = log["Samples_Per_Second"][~(log["Stage"] < _TRAIN_STAGE)]
    rates = rates[np.isfinite(rates)]
    if len(rates) < 20:
        return None
    before, now = np.median(rates[: len(rates) // 2]), np.median(rates[-len(rates) // 5 :])
    if now >= 0.5 * before:
        return None
    return (
        f"Slowdown: throughput fell from {before:,.0f} to {now:,.0f} samples a second. Look for "
        "other programs on the same cores or for growth in Memory_MB, or lower --num_workers."
    )
