from pathlib import Path

import pytest

from tests.support import table

GOOD = 'variants = ["ridge"]\n[data]\ntrain = "a.csv"\ntext = "text"\ntargets = ["x"]\n'
MISTAKES = {
    "trails = 5\n" + GOOD: "Did you mean 'trials'?",
    GOOD + "trials = 5": "above [data]",
    GOOD + 'grop = ["part"]': "Did you mean 'group'?",
    'trials = "many"\n' + GOOD: "`trials` is 'many'",
    'metric = "f1"\n' + GOOD: "'spearman'",
    'name = "../up"\n' + GOOD: "no slash",
    GOOD.replace('"ridge"', '"rigde"'): "Did you mean 'ridge'?",
    GOOD.replace('"a.csv"', '"b.csv"'): "no file b.csv",
    GOOD.replace('"a.csv"', "“a.csv”"): "straight quotes",
    GOOD.replace('text = "text"\n', ""): "`data.text` is missing",
    GOOD.replace('["x"]', '["x", "y"]'): 'combine = "sum"',
    GOOD.replace('["x"]', '["kind"]'): "line 2, column 'kind'",
    GOOD + "[space]\nalfa = 1": "Did you mean 'alpha'?",
    GOOD + "[space]\nalpha = { low = 2, high = 1 }": "swap them",
    GOOD + "[space]\nalpha = -1": "above 0",
    GOOD + "[space]\nchar_ngrams = 2.5": "whole number",
    GOOD + "[space]\nchar_ngrams = { low = 2, high = 21 }": "limit of 20",
    GOOD + "[space]\nword_ngrams = [2, 11]": "limit of 10",
    GOOD + "[space]\nlowercase = true": "words or none",
}


@pytest.mark.parametrize(("content", "cure"), MISTAKES.items(), ids=MISTAKES.values())
def test_a_mistake_gets_one_message_and_touches_nothing(command, content, cure):
    table().to_csv("a.csv")
    Path("s.toml").write_text(content)
    outcome = command("run", "s.toml", status=2)
    assert cure in outcome.err
    assert len(outcome.err.splitlines()) == 1
    assert not Path("storage").exists()


def test_a_study_file_saved_on_windows(command):
    table().to_csv("a.csv")
    Path("s.toml").write_text(GOOD, encoding="utf-8-sig", newline="\r\n")
    assert "80 documents" in command("check", "s.toml").out
