from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from qkzoo.analysis.formula.notation import evaluate, quoted_name, quoted_text

TEXT = """\
log-odds of ill = -1
    + 0.5*(`resting pulse` - 70)**2
    - 2*(pain == "typical")
    + 10*missing(`resting pulse`)
    + rate
where
`resting pulse` is held within [68, 74], and a gap counts as 72
rate = lookup(pain, {"typical": 0.25}, other=100, gap=1000)"""


def test_a_formula_is_evaluated_on_gaps_categories_and_values_beyond_its_limits():
    frame = pd.DataFrame({"pain": ["typical", "new", None], "resting pulse": [71, 999, np.nan]})
    assert evaluate(TEXT, frame)["ill"].tolist() == [-2.25, 107, 1011]


@pytest.mark.parametrize(
    "name",
    ["a b", "exp", "where", "lambda", "_0", "1", "", "a`b", 'a"b\\', "x = y", "a\nwhere\nb", "ﬁ"],
)
def test_any_text_can_name_a_column_a_category_or_a_class(name):
    word, text = quoted_name(name), quoted_text(name)
    formula = f"score of {word} = 2*{word} + (kind == {text})\nwhere\n"
    formula += f"{word} is held within [0, 2], and a gap counts as 0"
    frame = pd.DataFrame({name: [1.0, 5.0], "kind": [name, "other"]})
    assert evaluate(formula, frame)[name].tolist() == [3, 4]


def test_a_name_cannot_steer_a_terminal():
    assert quoted_name("\x1b[2J\u202e\x9b").isprintable()


@pytest.mark.parametrize("term", ["open('made', 'w')", "x.real", "[x][0]", "nothing"])
def test_anything_but_arithmetic_on_columns_is_refused(term):
    with pytest.raises(ValueError, match="formula"):
        evaluate(f"log-odds of a = {term}", pd.DataFrame({"x": [1.0]}))
    assert not Path("made").exists()
