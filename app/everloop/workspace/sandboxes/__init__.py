"""Starts a long-lived program in a sandbox, and holds it to the operator's caps.

`manager` is the entry point. `backend` is the interface that `bubblewrap`, `unconfined` and plugins fill.
"""
