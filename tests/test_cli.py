import re
import shlex
import subprocess
import sys

import pytest

from cbm_components.cli import main


def test_help_imports_no_torch():
    command = [sys.executable, "-X", "importtime", "-c", "from cbm_components.cli import main; main(['--help'])"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "prepare" in result.stdout
    assert "cbm_components.cli" in result.stderr
    assert "torch" not in result.stderr


def test_a_misspelt_flag_is_refused_before_any_work(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["demo", "--ouput_dir", "x"])
    assert "--ouput_dir" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_the_demo_trains_and_explains(tmp_path, capsys):
    main(["demo"])
    printed = capsys.readouterr().out
    assert float(re.search(r"mean concept AUC (\d\.\d+)", printed)[1]) > 0.8
    assert re.search(r"^spiculation +[01]\.\d\d +[+-]\d+\.\d\d", printed, re.MULTILINE)
    assert "WARNING" not in printed
    assert 'data-concept="spiculation"' in (tmp_path / printed.split()[-1]).read_text()
    main(shlex.split(re.search(r"cbm (predict .*)", printed)[1]))
    assert "corrected from" in capsys.readouterr().out
