"""The `subagents` and `workflows` tool sets, whose work is done by child sessions.

Their calls are handled in `loop/children/subagents.py` and `workflows/run_workflow_tool.py`.

The tools count as read-only, because they change nothing themselves and the child asks for its own approvals.
"""

from everloop.domain.agent import MAX_CHILD_LIMIT, AgentSpec
from everloop.tools.builtin import object_schema
from everloop.tools.tool import Tool
from everloop.tools.tool_set import ToolSet

_TEXT = {"type": "string"}
_CHILD_LIMITS = object_schema(
    max_rounds={"type": "integer", "minimum": 1, "maximum": 10_000},
    max_total_tokens={"type": "integer", "minimum": 1, "maximum": MAX_CHILD_LIMIT},
    max_seconds={"type": "number", "minimum": 1, "maximum": MAX_CHILD_LIMIT},
    max_cost={"type": "number", "minimum": 0.0001, "maximum": MAX_CHILD_LIMIT, "description": "US dollars."},
) | {"additionalProperties": False, "description": "Only to give it less than its share of your own."}


class SubagentToolSet(ToolSet):
    """Lets the model give a task to a sub-agent."""

    name = "subagents"
    starts_background_work = True

    def tools(self, agent: AgentSpec) -> list[Tool]:
        return [_spawn_tool(agent)]


class WorkflowToolSet(ToolSet):
    """Lets the model write a workflow and run it."""

    name = "workflows"
    starts_background_work = True

    def tools(self, agent: AgentSpec) -> list[Tool]:
        return [_RUN_WORKFLOW]


def _spawn_tool(parent: AgentSpec) -> Tool:
    names = parent.subagents.agents
    choice = {"agent": {**_TEXT, "description": "By default, one like you.", "enum": names}} if names else {}
    if models := parent.subagents.models:
        choice["model"] = {**_TEXT, "description": "Leave this out for its usual model.", "enum": models}
    return Tool(
        "spawn_agent",
        "Have another agent do a task, and get its answer. It sees none of this conversation, so tell it all that it "
        "needs. Several calls in one turn run together.",
        object_schema(
            "task",
            task={**_TEXT, "pattern": r"\S"},
            **choice,
            instructions=_TEXT,
            tools={"type": "array", "items": _TEXT, "description": "Which of your tools it gets. By default, all."},
            limits=_CHILD_LIMITS,
            output_schema={"type": "object", "description": "A JSON Schema for its answer."},
            background={"type": "boolean", "description": "Go on without it, and be told when it is done."},
        ),
        read_only=True,
        delegate="agent",
        ignores_blanks=True,
        may_be_empty=("tools",),
    )


_RUN_WORKFLOW = Tool(
    "run_workflow",
    """Run many agents by a plan, and get its output. spec is {"root": node, "budget_tokens"?}. A node is one of:
{"type":"agent","id","input","instructions"?,"tools"? (names of your own),"output_schema"?,"retries"?}: gives its reply
{"type":"tool","id","tool" (one of your own),"arguments"}: calls it with no agent, and gives its result. A run \
may make 100 such calls
{"type":"sequence","steps":[node]}: gives the last step's output
{"type":"parallel","id","branches":[node],"max_concurrency"?,"on_error"?:"halt"|"continue"}: gives a list
{"type":"foreach","id","items":[…] or "items_from":"id.key","as":"item","body":node} and parallel's options
{"type":"repeat","id","body":node,"until":"id.key","equals"?:true,"max_iterations"}: in it, {{previous}} is the \
body's last output
{"type":"wait","seconds"}: needs detached
{"type":"branch","id","on":"id.key","cases":{"value":node},"default"?:node}
In an input or arguments, {{input}}, {{id}}, {{id.key}} and {{item}} stand for the run's input, an earlier node's \
output and the item. An agent sees nothing else.""",
    object_schema(
        "spec",
        spec={"type": "object"},
        input={"description": "Text or any JSON."},
        detached={"type": "boolean", "description": "Go on without it, and be told when it is done."},
    ),
    read_only=True,
    delegate="workflow",
    ignores_blanks=True,
    may_be_empty=("input",),
)
