import contextvars
import json
import os

from kinemimic.cli import main
from kinemimic.logs import follow
from kinemimic.logs.writer import LogWriter


def test_following_waits_reports_survives_a_resume_and_ends_with_the_run(
    tmp_path, monkeypatch, capsys
):
    def training():
        writer = LogWriter(tmp_path)
        yield
        for iteration, loss in enumerate([1, float("inf"), float("inf")]):
            writer.write({"Iteration": iteration, "Critic_Loss": loss})
            yield
            yield
        LogWriter(tmp_path, resume_after_iteration=0).write({"Iteration": 9, "Critic_Loss": 1})
        yield
        (tmp_path / "agent0_log.png").touch()
        yield

    steps, elsewhere = training(), contextvars.Context()  # as another process is
    monkeypatch.setattr(follow.time, "sleep", lambda seconds: elsewhere.run(next, steps))
    assert main(["logs", str(tmp_path), "--follow", "true", "--json"]) == 0
    said = capsys.readouterr()
    progress = [line for line in said.err.splitlines() if line.startswith("iteration")]
    assert progress == [f"iteration {number}" for number in (0, 1, 2, 9)]
    assert said.err.count("NaN:") == 1
    assert json.loads(said.out)["runs"][0]["iterations"] == 9


def test_ctrl_c_ends_with_the_summary(save, ours, monkeypatch, capsys):
    def interrupt(seconds):
        raise KeyboardInterrupt

    monkeypatch.setattr(follow.time, "sleep", interrupt)
    assert main(["logs", str(save(ours())), "--follow", "true"]) == 0
    assert "1,228,800 samples" in capsys.readouterr().out


def test_an_older_plot_or_our_own_does_not_end_following(save):
    path = save({"Iteration": [0]})
    plot = path.with_name("agent0_log.png")
    plot.touch()
    for own_plot, age, has_ended in [(None, 9, False), (plot, -9, False), (None, -9, True)]:
        os.utime(plot, (0, path.stat().st_mtime - age))
        follower = follow.Follower([path], own_plot)
        follower.poll()
        assert follower.have_all_ended == has_ended
