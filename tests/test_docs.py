import collections
import inspect
import operator
import re

import pandas as pd

import tabgen_utils
from tabgen_utils.core.folders import ROOT


def test_the_readmes_examples_run(patients, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    patients.to_csv("patients.csv", index=False)
    x = patients.drop(columns="diagnosis")
    names = {"X": x[:100], "y": patients["diagnosis"][:100], "more_rows": x[100:150], "X_new": x[150:]}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL):
        exec(example, names)
    assert names["rows"].shape == (1000, 5) and names["probabilities"].shape == (50, 2)


def test_the_api_reference_gives_every_public_name_with_its_signature():
    calls = re.findall(r"^\| `([\w.]+)(\(.*?\))` \|", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE)
    assert {name.partition(".")[0] for name, _ in calls} == set(tabgen_utils.__all__)
    for name, documented in calls:
        parameters = inspect.signature(operator.attrgetter(name)(tabgen_utils)).parameters
        bare = inspect.Signature([p.replace(annotation=p.empty) for key, p in parameters.items() if key != "self"])
        assert re.sub(r"Architecture\(.*?\)", "...", str(bare)) == documented


def test_the_docs_link_to_files_that_exist():
    for page in [ROOT / "README.md", ROOT / "data/README.md", *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8")):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"


def test_every_figure_in_the_readme_stands_in_the_full_results():
    """A row of a table in the README has to be found, whole, among one method's rows in the files that it cites."""
    results = (ROOT / "README.md").read_text("utf-8").partition("## Results")[2].partition("\n## ")[0]
    by_method = collections.defaultdict(set)
    for name in re.findall(r"\((figures/full/\w+)\.md\)", results):
        for row in pd.read_csv(ROOT / f"{name}.csv", dtype=str).fillna("").to_numpy():
            by_method[row[0]].update(map(float, re.findall(r"\d+\.\d+", " ".join(row[:-1]))))
    body = re.sub(r".*\n\|---.*", "", results)  # a header says what an ideal score is, which is no result
    rows = [{*map(float, figures)} for line in body.splitlines() if (figures := re.findall(r"\d+\.\d\d+", line))]
    assert len(rows) > 10
    for figures in rows:
        assert any(figures <= found for found in by_method.values()), figures
