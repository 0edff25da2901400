"""Gives each session a folder of files, with safe ways to read, search and edit them, and a sandboxed shell.

`workspaces` is the entry point. `folder` confines every path to the workspace, and `directory` holds what is stored
beside the files. `changes` plans a model's edits, and `journal` writes them whole or not at all. Each subpackage has
one further job, such as `checkpoints` for undo and `shells` for commands.
"""
