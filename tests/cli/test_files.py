"""`everloop chat` names a reply's files, and `everloop sessions download` saves them."""

import re

import pytest

from tests.features.files.reports import REPORT, TABLE, asks_for_report


@pytest.mark.slow
def test_the_command_that_chat_prints_saves_the_file_and_replaces_no_other(api, run, tmp_path):
    said = run("chat", asks_for_report(), "--session", api.session(REPORT).id)
    assert said.stdout == "Here it is.\n" and "[File: report.csv, 17 bytes]" in said.stderr
    [command] = re.findall("Save it with: everloop (.*)", said.stderr)
    assert run(*command.split(), cwd=tmp_path).stdout == "report.csv\n"
    saved = tmp_path / "report.csv"
    assert saved.read_bytes() == TABLE

    saved.write_text("Mine.")
    refused = run(*command.split(), cwd=tmp_path)
    assert (refused.returncode, saved.read_text()) == (1, "Mine.") and "--output" in refused.stderr
    assert run(*command.split(), "--output", str(saved)).returncode == 0 and saved.read_bytes() == TABLE
