"""A program that uses a client from openapi-python-client. Its arguments are the service's URL and an agent's name."""

import sys
from io import BytesIO

from generated import Client, models
from generated.api.agents import put_agent
from generated.api.files import download_file, upload_file
from generated.api.histories import export_session
from generated.api.sends import create_send, resume
from generated.api.sessions import create_session, get_session, list_messages
from generated.types import File

url, agent = sys.argv[1:]
client = Client(url, raise_on_unexpected_status=True)

spec = models.AgentSpecInput.from_dict({"instructions": "Be brief.", "tools": [{"type": "python", "name": "guarded"}]})
print(put_agent.sync(agent, client=client, body=spec).spec.instructions)

session = create_session.sync(client=client, body=models.NewSession(agent=agent))
script = '@@[{"tools": [{"name": "guarded"}]}, {"text": "Done."}]'
send = create_send.sync(session.id, client=client, body=models.NewSend(input_=script, stream=False))
print(send.status, send.pending[0].kind)
answer = models.Answer(send.pending[0].tool_call_id, approve=True)
send = resume.sync(session.id, client=client, body=models.Resume(answers=[answer], stream=False))
print(send.status, send.output_text)
print(*(message.role for message in list_messages.sync(session.id, client=client).data))

form = models.UploadFileFilesBody(File(BytesIO(b"tea"), "order.txt", "text/plain"))
upload = upload_file.sync(session.id, client=client, body=form)
print(download_file.sync(session.id, upload.id, client=client).payload.read())

print(len(export_session.sync(session.id, client=client).sends), "exported")
print(get_session.sync("missing", client=client).code)
