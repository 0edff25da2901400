"""Measure the prompts of a 200-round coding session on Bottle's source, and exit with status 1 if it misses a target.

uv run python -m benchmarks.coding

Only the model is scripted. It does 20 tasks of 10 rounds, each on another function: it searches, reads, edits, writes a
test, runs the tests, reads the diff and commits. The tasks come as one send, and as a send each. The model's window is
either unknown, so that the default budget applies, or has 128,000 tokens, of which a running send gets half.

A token is four bytes of a request. The budget is held against its messages after the instructions. A request's repeated
share is the part that equals the start of the request before. The target is a mean of 90%, since a prompt that has to
be shortened cannot repeat itself.
"""

import ast
import json
import sys
from itertools import pairwise
from os.path import commonprefix
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

from benchmarks import bottle_source
from benchmarks.context import BYTES_PER_TOKEN, SUMMARY, encoded
from benchmarks.recording import Player
from everloop.domain.context import BUDGET_TOKENS
from tests.support.postgres import running_postgres
from tests.support.service import Service

TASKS, ROUNDS_PER_TASK = 20, 10
TARGET = 0.9
WINDOW = 128_000
BUDGETS = {"recorded": BUDGET_TOKENS, "wide": WINDOW // 2}


class Coder(Player):
    """A player that keeps each request for a round, and answers every fold with the same summary."""

    def cue(self, messages):
        super().cue(messages)
        self.bodies = []

    def reply_to(self, request, body):
        if request["messages"][0]["content"].startswith("Summarise"):
            return SUMMARY
        self.bodies.append(body)
        return super().reply_to(request, body)


def task(function, source, test_file):
    """Return the ten calls that document and test one function of bottle.py."""
    name, header = function.name, source.splitlines()[function.lineno - 1]
    test = f"import unittest\nimport bottle\n\n\nclass Test(unittest.TestCase):\n    def test_{name}(self):\n"
    test += f"        self.assertTrue(callable(bottle.{name}))\n"
    return [
        ("grep", {"pattern": rf"\b{name}\(", "glob": "*.py"}),
        ("read_file", {"path": "bottle.py", "offset": function.lineno - 20, "limit": 150}),
        ("read_file", {"path": test_file, "limit": 80}),
        ("edit_file", {"path": "bottle.py", "old_string": f"\n{header}", "new_string": f"\n# Tested.\n{header}"}),
        ("write_file", {"path": f"test/test_has_{name}.py", "content": test}),
        ("bash", {"command": f"python3 -m unittest -v test.test_has_{name} test.test_router"}),
        ("bash", {"command": bottle_source.RUN_TESTS}),
        ("bash", {"command": "git add -A && git diff --cached"}),
        ("bash", {"command": f"git commit -m 'Test {name}'"}),
        ("bash", {"command": "git log --stat -3"}),
    ]


def replies(files):
    source = files["bottle.py"].decode()
    functions = [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef) and node.name[0] != "_"]
    test_files = sorted(path for path in files if path.startswith("test/test_"))
    steps = [step for n in range(TASKS) for step in task(functions[n], source, test_files[n])]
    return [
        {
            "role": "assistant",
            "content": f"Next I will call {name}.",
            "tool_calls": [{"id": f"call_{n}", "function": {"name": name, "arguments": json.dumps(arguments)}}],
        }
        for n, (name, arguments) in enumerate(steps)
    ]


def play(api, coder, files, model, sends):
    """Run the session, print its row, and return whether it met both targets."""
    bottle_source.new_project(api, project := f"{model}-{sends}", files)
    rounds, per_send = replies(files), TASKS * ROUNDS_PER_TASK // sends
    done = {"role": "assistant", "content": "That is tested and committed."}
    coder.cue([reply for n in range(sends) for reply in [*rounds[n * per_send : (n + 1) * per_send], done]])
    session = api.session(
        bottle_source.WORKSPACE, model=model, limits={"max_rounds": per_send + 5}, session={"project": project}
    )
    for _ in range(sends):
        send = session.send("Test the next functions.")
        assert send["stop_reason"] == "end_turn", send
    assert not (failed := [result["text"] for result in session.messages("tool") if result["is_error"]]), failed[0]

    bodies = coder.bodies
    largest = max(len(encoded(json.loads(body)["messages"][1:])) for body in bodies) // BYTES_PER_TOKEN
    shares = [len(commonprefix(pair)) / len(pair[1]) for pair in pairwise(bodies)]  # noqa: RUF071
    low = sum(share < TARGET for share in shares)
    figures = f"{BUDGETS[model]:7,} {largest:8,} {mean(shares):7.1%} {median(shares):7.1%} {low:5} of {len(shares)}"
    print(f"{sends:5} {figures}")
    return largest <= BUDGETS[model] and mean(shares) >= TARGET


def main():
    files, coder = bottle_source.download(), Coder()
    with TemporaryDirectory() as name, running_postgres(folder := Path(name)) as postgres:
        (config := folder / "everloop.toml").write_text(f'[models.wide]\nmodel = "recorded"\nwindow = {WINDOW}\n')
        settings = {"workspace": "true", "data_dir": folder / "data", "config": config, "OPENAI_BASE_URL": coder.url}
        with Service(database_url=postgres.new_database(), model="recorded", **settings) as service:
            service.api.timeout = None
            print("Sends  Budget  Largest    Mean  Median  Under 90%")
            met = [play(service.api, coder, files, model, sends) for model in BUDGETS for sends in (1, TASKS)]
    print("Targets met" if all(met) else "MISSED")
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
