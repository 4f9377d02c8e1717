import re
import subprocess
import sys
from pathlib import Path

README = Path(__file__).parents[1] / "README.md"


def test_the_first_example_runs_as_pasted_in_an_empty_folder(tmp_path):
    example = re.search(r"```python\n(.*?)```", README.read_text(), re.DOTALL)[1]

    printed = subprocess.check_output([sys.executable, "-c", example], cwd=tmp_path, text=True)

    assert len(re.findall(r"\b[AB][12] +ok\b", printed)) == 4
    assert float(printed.split()[-1]) > 0.9
    assert (tmp_path / "report.html").exists()
