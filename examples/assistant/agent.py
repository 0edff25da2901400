"""A personal assistant. Its calendar is made up, and no money moves: payments are only recorded in a dict."""

from everloop import Agent, ToolContext, tool

PAYMENTS = {}


@tool(read_only=True)
def agenda() -> list[str]:
    """List today's appointments."""
    return ["10:00 Dentist", "15:30 Piano lesson"]


@tool(approval={"by": "user"}, on_crash="retry")
def pay_invoice(invoice: str, amount: float, context: ToolContext) -> dict:
    """Pay an invoice from the user's account."""
    return PAYMENTS.setdefault(context.idempotency_key, {"invoice": invoice, "amount": amount})


@tool(read_only=True)
def payments_report(context: ToolContext) -> str:
    """Give the user a table of their payments."""
    amounts = [payment["amount"] for payment in PAYMENTS.values()]
    context.attach("payments.csv", "amount\n" + "".join(f"{amount:.2f}\n" for amount in amounts))
    return f"The table has {len(amounts)} payments."


SCRIPT = [
    {"when": "morning brief", "tools": [{"name": "agenda"}]},
    {"when": "morning brief", "text": "Today: the dentist at 10:00, and piano at 15:30."},
    {"when": "anything urgent", "tools": [{"name": "agenda"}]},
    {"when": "anything urgent", "tools": [{"name": "pass_turn"}]},
    {"when": "is due", "tools": [{"name": "pay_invoice", "args": {"invoice": "W-204", "amount": 42}}]},
    {"when": "is due", "text": "I have noted your answer about the water bill."},
    {"when": "pay_invoice", "text": "I have noted your answer about the water bill."},
    {"when": "report", "tools": [{"name": "payments_report"}]},
    {"when": "report", "text": "Here are your payments."},
    {"text": "Hello! I follow a script. Ask me for a report."},
]

assistant = Agent(
    "assistant",
    instructions="You are a personal assistant. When you are woken and the user need not hear of it, call pass_turn.",
    tools=[agenda, pay_invoice, payments_report, {"type": "builtin", "name": "timers"}],
    # To use a real model, delete these two lines.
    model="demo",
    model_settings={"script": SCRIPT},
)
