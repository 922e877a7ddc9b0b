import re

from tabgen_utils.core.folders import ROOT


def test_the_readmes_examples_run(patients, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    patients.to_csv("patients.csv", index=False)
    x = patients.drop(columns="diagnosis")
    names = {"X": x[:100], "y": patients["diagnosis"][:100], "more_rows": x[100:150], "X_new": x[150:]}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL):
        exec(example, names)
    assert names["rows"].shape == (1000, 5) and names["probabilities"].shape == (50, 2)
