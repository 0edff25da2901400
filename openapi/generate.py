"""Write openapi.json, and what the clients take from it: uv run python openapi/generate.py"""

import json
from pathlib import Path

import python_client
from everloop.main import full_api

text = json.dumps(full_api().openapi(), indent=2, ensure_ascii=False) + "\n"
Path(__file__).with_name("openapi.json").write_text(text, encoding="utf-8")
python_client.write(json.loads(text))
