import re
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("page", "printed"), [("python.md", "[2.0, 4.0]"), ("pytorch.md", "fallbacks: 0")]
)
def test_the_examples_of_a_page_run(page, printed, capsys):
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.S)), {})
    assert printed in capsys.readouterr().out
