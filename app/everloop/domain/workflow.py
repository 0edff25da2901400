"""The workflow spec, which is a tree of nodes, and the records of a run's progress."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag, ValidationInfo, field_validator

from everloop.domain.agent import AgentChoice
from everloop.domain.fields import Seconds, StrictModel
from everloop.domain.jsontext import Json
from everloop.domain.send import Notice

MAX_ITEMS = 4096
"""The most steps, branches, cases or items that one node may have."""
MAX_LEAVES = 10_000
"""The most leaves in one run. A leaf is a node that runs an agent or a tool, or that waits."""
MAX_NODES = 50_000
"""The most nodes in one run. The body of a `foreach` or a `repeat` counts each time that it runs."""
MAX_REFERENCES = 1000
"""The most references that one field of a node may have."""
MAX_LEAF_CHARS = 4_000_000
"""The longest that a field may be once its references are filled in. This is about a million tokens."""
MAX_STARTING_CHARS = 32_000_000
"""The most text that the leaves which start together may have in all, in their inputs, instructions and schemas."""
MAX_AT_ONCE = 1000
"""The highest `max_concurrency` that a node may set."""
MODELS_TOOL_STEPS = 100
"""The most calls that the `tool` nodes of a model's run may make, unless its agent's `max_rounds` is higher."""

NodeId = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$")]
NodeStatus = Literal["queued", "running", "completed", "failed", "aborted"]


class BaseNode(StrictModel):
    """The base of all nodes."""

    id: NodeId | None = Field(
        None, description="A name for the node. Later nodes refer to its output as `{{id}}` or `{{id.key}}`."
    )


class AgentNode(BaseNode):
    """Runs one send in a new session. Its output is the reply, or the parsed value if `output_schema` is set."""

    type: Literal["agent"]
    agent: AgentChoice | None = None
    input: str = Field("{{input}}", pattern=r"\S", description="A template for the send's input.")
    instructions: str | None = Field(None, description="Added after the agent's instructions.")
    replace_instructions: bool = Field(False, description="If true, `instructions` take the place of the agent's.")
    tools: list[str] | None = Field(None, max_length=1000, description="Restricts the agent to these of its tools.")
    output_schema: Json | None = None
    retries: int = Field(0, ge=0, le=10)


class ToolNode(BaseNode):
    """Calls one of an agent's tools, with no model call. Its output is the tool's result."""

    type: Literal["tool"]
    agent: AgentChoice | None = None
    tool: str = Field(min_length=1, max_length=256, description="The name by which the agent's model would call it.")
    arguments: Json = Field(
        default_factory=dict, description="A text that is exactly one reference becomes that value, of any JSON type."
    )
    retries: int = Field(0, ge=0, le=10)


class WaitNode(BaseNode):
    """Waits for `seconds`, `until` a time, or for the answer to a `question`. Its output is the answer, or null."""

    type: Literal["wait"]
    seconds: Any = Field(None, description="A number, or a reference to one.")
    until: str | None = Field(None, description="An RFC 3339 time with an offset. It may hold references.")
    question: str | None = Field(None, pattern=r"\S", description="A template for what a person is asked.")
    options: list[str] | None = Field(None, max_length=100, description="Templates for the answers to suggest.")
    timeout_seconds: Seconds | None = Field(None, description="How long a `question` waits. By default, for ever.")
    timeout_output: Any = Field(
        None, description="A template for the output if nobody answers in time. Without it, the node fails."
    )


class RepeatNode(BaseNode):
    """Runs its body again and again, until a condition holds. Its output is that of the last iteration."""

    type: Literal["repeat"]
    body: "Node"
    until: str = Field(description="A reference to the value that is tested after each iteration, such as `check.ok`.")
    equals: Any = Field(
        True, description="The text, number, boolean or null that ends the loop, or a list. It may hold references."
    )
    max_iterations: int = Field(ge=1, le=MAX_LEAVES)
    on_limit: Literal["fail", "complete"] = Field(
        "fail", description="What the node does if the condition does not hold after `max_iterations`."
    )
    as_: NodeId = Field("previous", alias="as", description="The body's name for the output of the iteration before.")
    initial: Any = Field("", description="What that name stands for in the first iteration. It may hold references.")
    output: Any = Field(None, description="An iteration's output, built from references. By default, the body's.")

    @field_validator("max_iterations")
    @classmethod
    def _keep_within_rounds(cls, count: int, info: ValidationInfo) -> int:
        """A model's loop is no way around its limit on rounds, which is then in the context."""
        if (limit := (info.context or {}).get("max_rounds")) and count > limit:
            raise ValueError(f"it may be at most {limit}, which is your limit on rounds")
        return count

    @field_validator("equals")
    @classmethod
    def _require_scalars(cls, equals: Any) -> Any:
        listed = equals if isinstance(equals, list) else [equals]
        if not 1 <= len(listed) <= 100 or any(isinstance(value, dict | list) for value in listed):
            raise ValueError("give a text, a number, a boolean or null, or a list of 1 to 100 of them")
        return equals


class SequenceNode(BaseNode):
    """Runs its steps one after another. Its output is the output of the last step."""

    type: Literal["sequence"]
    steps: list["Node"] = Field(min_length=1, max_length=MAX_ITEMS)


class FanOutNode(BaseNode):
    """The base of the nodes that run several nodes at once."""

    max_concurrency: int = Field(5, ge=1, le=MAX_AT_ONCE)
    on_error: Literal["halt", "continue"] = Field(
        "halt", description="With `halt`, a failure aborts the other branches or items."
    )


class ParallelNode(FanOutNode):
    """Runs its branches at the same time. Its output is the list of their outputs."""

    type: Literal["parallel"]
    branches: list["Node"] = Field(min_length=1, max_length=MAX_ITEMS)


class ForeachNode(FanOutNode):
    """Runs its body once for each item. Its output is the list of the outputs, in the order of the items."""

    type: Literal["foreach"]
    items: list[Any] | None = Field(None, max_length=MAX_ITEMS)
    items_from: str | None = Field(None, description="A reference to a list, such as `plan.topics`.")
    as_: NodeId = Field("item", alias="as")
    body: "Node"


class BranchNode(BaseNode):
    """Runs the case that matches the value of `on`. Its output is that node's output, or null if none runs."""

    type: Literal["branch"]
    on: str = Field(description="A reference to the value that selects the case, such as `triage.kind`.")
    cases: dict[str, "Node"] = Field(min_length=1, max_length=MAX_ITEMS)
    default: "Node | None" = None


def _node_tag(node: Any) -> str:
    return f"<{node.get('type') if isinstance(node, dict) else getattr(node, 'type', None)}>"


Node = Annotated[
    Annotated[AgentNode, Tag("<agent>")]
    | Annotated[ToolNode, Tag("<tool>")]
    | Annotated[WaitNode, Tag("<wait>")]
    | Annotated[RepeatNode, Tag("<repeat>")]
    | Annotated[SequenceNode, Tag("<sequence>")]
    | Annotated[ParallelNode, Tag("<parallel>")]
    | Annotated[ForeachNode, Tag("<foreach>")]
    | Annotated[BranchNode, Tag("<branch>")],
    Discriminator(
        _node_tag,
        custom_error_type="node_type",
        custom_error_message=(
            "a node is an object whose type is agent, tool, wait, sequence, parallel, foreach, repeat or branch"
        ),
    ),
]
LeafNode = AgentNode | ToolNode | WaitNode
Budget = Annotated[int, Field(ge=1, le=10**15)]


class Workflow(StrictModel):
    """A tree of nodes that runs agents and tools."""

    root: Node
    budget_tokens: Budget | None = Field(
        None, description="Once the run's agents have used this many tokens, no more of them start."
    )


@dataclass(slots=True)
class NodeRun:
    """The progress of one node in one run. A node inside a loop has one for each item or iteration."""

    path: str
    parent: str | None
    position: int
    """The node's index among the nodes directly below its parent."""
    number: int
    """The node's number in the order in which the run created its nodes."""
    type: str
    id: str | None
    status: NodeStatus = "queued"
    item: Any = None
    """For the body of a `foreach`, its item. For the body of a `repeat`, the output of the iteration before."""
    output: Any = None
    error: Notice | None = None
    """Why the node failed. If it is still running, it starts nothing more and fails when its children have ended."""
    size: int = 0
    """The number of nodes directly below this one."""
    next: int = 0
    """How many of the nodes directly below have been started."""
    running: int = 0
    """How many of the nodes directly below have started and not ended."""
    attempts: int = 0
    child_key: int | None = None
    """The internal id of the session that runs a leaf. `child_id` is its public id."""
    child_id: str | None = None

    def complete(self, output: Any) -> None:
        self.status, self.output = "completed", output


@dataclass(slots=True)
class RunCounts:
    """A run's token budget, and its counts of leaves and nodes, which are checked against the limits."""

    budget_tokens: int | None
    leaves: int = 0
    nodes: int = 0
