"""AG-UI's way to approve a call with other arguments."""

from tests.protocols.test_chats import NEW, chunks
from tests.protocols.test_unasked import chat_on
from tests.support.model import calls, script


def test_an_ag_ui_approval_can_edit_the_arguments(api, model):
    chat = chat_on(api, (act := model.endpoint()).tool(approval=True))
    chunks(chat.ag_ui(asking := NEW | {"content": script(calls("act", amount=20))}))
    answer = {"interruptId": chat.get()["pending"][0]["tool_call_id"], "status": "resolved"}
    resume = [answer | {"payload": {"approved": True, "editedArgs": {"amount": 15}}}]
    chunks(chat.ag_ui(asking, {"role": "assistant"}, resume=resume))
    assert act.bodies() == [{"amount": 15}]
