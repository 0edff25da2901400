# Written by openapi/generate.py from openapi.json. Do not edit.
