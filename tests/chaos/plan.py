"""Plan the sends that the clients of a chaos run will make. The plan depends only on the seed."""

import json
from dataclasses import dataclass, field
from random import Random

TOOLS = {
    "look": {"read_only": True},
    "sync": {"on_crash": "retry"},
    "charge": {},
    "ship": {"on_crash": "pause"},
    "refund": {"approval": True, "on_crash": "pause"},
    "wire": {},
    "mail": {"background": True},
}
MAY_REPEAT = ("look", "sync")
NEVER_ANSWERS = "wire"
"""This tool acts and then drops the connection, so its outcome is always unknown."""
GUARDED = "charge"
"""A `tool.before` hook sees the calls of this tool."""
KINDS = {
    "talk": 2,
    "tools": 4,
    "approval": 4,
    "children": 3,
    "timer": 2,
    "pair": 1,
    "abort": 1,
    "repeat": 3,
    "steer": 2,
    "edit": 1,
    "fork": 1,
    "delete": 1,
    "task": 2,
    "workflow": 1,
    "event": 2,
    "trigger": 2,
    "deferral": 3,
}
"""How likely each kind of turn is."""

STEP_TOOLS, ITERATIONS = ("sync", "charge", "ship", "refund"), 2
"""The tools that a workflow's `tool` nodes call in each iteration of its loop, and how many iterations there are."""

_TURNS_IN_A_CONVERSATION = 5
_NEVER_WAIT = ["look", "sync", "charge"]
_WORDS = ("oak", "fjord", "naïve", "東京", "🙂", 'a"b', "x\\y", "line\n")


@dataclass
class Call:
    tool: str
    tag: str
    """The call's only argument, which is unique to this call and its repeat."""
    refused: bool = False
    """Whether a person who is asked about the call, or about its repeat, says no."""
    is_repeated: bool = False
    """Whether the model makes the very same call again in the next round."""


@dataclass
class Script:
    """The plan of one input: what the model will answer, and which calls and child sends follow."""

    name: str
    steps: list = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    children: list["Script"] = field(default_factory=list)
    may_abort: bool = False
    may_be_steered: bool = False
    """Whether another input may take over before the last step."""
    may_be_deferred: bool = False
    is_answered_at_once: bool = False
    """Whether its approval races the message that would defer it."""

    @property
    def input(self):
        return f"@@{json.dumps(self.steps)} {self.name}"

    @property
    def wordings(self):
        """Return, for each round, the texts that the model may write in any of its attempts."""
        return [[attempt["text"] for attempt in (*step["fail"], step)] for step in self.steps]

    def family(self):
        return [self, *self.children]


@dataclass
class Turn:
    kind: str
    scripts: list[Script]


def conversation(seed, number, kinds):
    """Plan one conversation. The first ones each begin with another kind of turn, so that a short run has them all."""
    dice, kinds = Random(f"{seed}/plan/{number}"), list(kinds or KINDS)
    chosen = dice.choices(kinds, [KINDS[kind] for kind in kinds], k=_TURNS_IN_A_CONVERSATION)
    chosen[0] = kinds[number] if number < len(kinds) else chosen[0]
    return [_turn(dice, kind, f"c{number}t{position}") for position, kind in enumerate(chosen)]


def probe(name):
    """Plan a turn of one short reply, which shows whether the service works."""
    return _turn(Random(name), "talk", name)


def _turn(dice, kind, name):
    script = Script(name, may_abort=kind in ("abort", "delete"), may_be_steered=kind == "steer")
    match kind:
        case "tools" | "abort":
            for _ in range(dice.randint(1, 2)):
                _call(dice, script, dice.choices([*_NEVER_WAIT, "ship"], k=dice.randint(1, 3)))
        case "steer" | "delete" | "fork" | "edit" | "workflow" | "trigger":
            for _ in range(dice.randint(1, 2)):
                _call(dice, script, dice.choices(_NEVER_WAIT, k=dice.randint(1, 2)))
        case "approval" | "event":
            _call(dice, script, dice.sample(["refund", "charge"], 2))
        case "deferral":
            _call(dice, script, dice.sample(["refund", "charge", "ship"], 3))
            script.may_be_deferred, script.is_answered_at_once = True, not name.endswith("t0") and dice.random() < 0.5
        case "repeat":
            _call(dice, script, [NEVER_ANSWERS if name.endswith("t0") else dice.choice([NEVER_ANSWERS, "charge"])])
            script.calls[0].is_repeated, script.calls[0].refused = True, dice.random() < 0.5
            _say(dice, script, script.steps[0]["tools"])
        case "timer":
            _call(dice, script, ["charge"])
        case "task":
            _call(dice, script, ["mail"])
        case "children":
            for number in range(dice.randint(1, 2)):
                script.children.append(child := Script(f"{name}k{number}"))
                _call(dice, child, [dice.choice([*_NEVER_WAIT, "ship", "refund"])])
                _say(dice, child)
            _say(dice, script, [{"name": "spawn_agent", "args": {"task": child.input}} for child in script.children])
    _say(dice, script)
    if kind not in ("pair", "steer", "edit", "fork", "workflow", "event", "trigger", "deferral"):
        return Turn(kind, [script])
    _call(dice, second := Script(f"{name}b"), [dice.choice(_NEVER_WAIT)])
    _say(dice, second)
    if kind != "workflow":
        return Turn(kind, [script, second])
    calls = [Call(tool, f"{name}s{tool}{number}") for number in range(ITERATIONS) for tool in STEP_TOOLS]
    return Turn(kind, [script, second, Script(f"{name}s", calls=calls)])


def _call(dice, script, tools):
    calls = [
        Call(tool, f"{script.name}n{len(script.calls) + n}", refused=tool == "refund" and dice.random() < 0.3)
        for n, tool in enumerate(tools)
    ]
    script.calls += calls
    _say(dice, script, [{"name": call.tool, "args": {"tag": call.tag}} for call in calls])


def _say(dice, script, tools=()):
    # Each attempt is worded differently, so that a text spliced from two of them shows.
    *first, last = (" ".join([script.name, *dice.choices(_WORDS, k=6), "end"]) for _ in range(3))
    script.steps.append({"text": last, "fail": [{"text": text} for text in first], "tools": tools, "delay_ms": 25})
