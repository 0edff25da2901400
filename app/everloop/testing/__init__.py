"""The test kit. pytest gives a `Kit` to each test that has a parameter named `everloop`.

def test_a_refund(everloop: Kit) -> None:
    everloop.model.script(call(refund, order_id="A1"), "Refunded.")
    send = everloop.send(everloop.create_session(), "Refund A1.")
    assert send["output_text"] == "Refunded."
"""

# A test module imports this, so nothing here imports the service. The fixture does that, when it is first used.
from everloop.testing.kit import Kit
from everloop.testing.requests import ModelMessage, ModelRequest
from everloop.testing.steps import Step, bad_call, call, error, output

__all__ = ["Kit", "ModelMessage", "ModelRequest", "Step", "bad_call", "call", "error", "output"]
