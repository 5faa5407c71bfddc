import json
import subprocess
import sys

import pytest

from kinemimic.cli import main

SMALL = {
    "Iteration": [0, 200, 400],
    "Wall_Time": [0.1, 0.8, 1.5],
    "Samples": [4100, 2**31, 2**32 + 1],
    "Test_Return": [3.0, 500.5, 480.0],
}


def test_json_holds_the_documented_keys(save, capsys):
    path = save(SMALL)
    assert main(["logs", str(path.parent), str(path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["runs"] == [
        {
            "path": str(path),
            "iterations": 400,
            "samples": 2**32 + 1,
            "hours": 1.5,
            "best_test_return": 500.5,
            "best_normalized_return": None,
            "phases": [],
            "ending": None,
            "saved_policy": None,
            "findings": [],
        }
    ]


def test_a_folder_of_runs_is_compared_and_one_just_started_is_passed_over(save, tmp_path, capsys):
    save(SMALL, "a/1", "epochs: 4\nrand_seed: 1")
    save(SMALL | {"Test_Return": [1, 2, 299.5]}, "a/2", "epochs: 4\nrand_seed: 2")
    save({"Iteration": []}, "new")
    assert main(["logs", str(tmp_path)]) == 0
    said = capsys.readouterr()
    assert said.out.splitlines()[-1].split()[:5] == ["400", "(300", "to", "500)", "2"]
    assert "no rows yet" in said.err


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b" \n\n", "empty"),
        (b"Iteration Samples\n", "no rows"),
        (b"step loss\n1 2\n", "no known columns"),
        (b"Iteration,Samples\n1,2\n", "separated by spaces"),
        (b"x" * 10**5, "no known columns"),
        (b"\x89PNG\r\n", "not UTF-8"),
        (b"Iteration Samples\n1 2\n3\n4 5\n", "line 3: 1 values under 2 columns"),
        (b"Iteration Samples\n1 2 3\n", "line 2: 3 values under 2 columns"),
        (b"Iteration Samples Samples\n1 2 3\n", "two columns are named 'Samples'"),
        (b"Iteration Log_Version\n1 2\n", "upgrade"),
        (b"Iteration Test_Return\n1 2\n", "no Samples column"),
        (None, "no such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_logs_get_one_message_and_no_output(tmp_path, capsys, content, words):
    path, plot = tmp_path / "log.txt", tmp_path / "plot.png"
    if content is not None:
        path.write_bytes(content)
    assert main(["logs", str(path), "--plot", str(plot)]) == 2
    said = capsys.readouterr()
    [message] = said.err.splitlines()
    assert str(path) in message and words in message.replace(str(path), "")
    assert not said.out and not plot.exists()


def test_a_plot_never_replaces_the_log(save, capsys):
    path = save(SMALL)
    before = path.read_bytes()
    assert main(["logs", str(path), "--plot", str(path)]) == 2
    assert ".png" in capsys.readouterr().err and path.read_bytes() == before


def test_plotting_imports_neither_torch_nor_mpi(save, tmp_path):
    script = (
        "import sys; from kinemimic.cli import main; assert main(sys.argv[1:]) == 0;"
        "assert not {'torch', 'mpi4py'} & set(sys.modules)"
    )
    words = ["logs", save(SMALL), "--plot", tmp_path / "plot.SVG", "--x_axis", "time"]
    subprocess.run([sys.executable, "-c", script, *words], check=True)
    assert "minutes" in (tmp_path / "plot.SVG").read_text()
