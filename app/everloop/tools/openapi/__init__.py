"""Tools from an OpenAPI document.

`resolver` reads the document when an agent is saved, and `tools` builds the tools from what it stored.
"""
