"""The workflow engine, which validates a spec and starts each step when the steps before it have ended.

A workflow is a tree of nodes. Its leaves are the `agent`, `tool` and `wait` nodes, and each runs as a child session.
"""
