"""Git in a workspace: it works in the sandbox, and nothing that is written there makes git run a program outside.

Nothing in this package runs git on the host, because a repository's config can name programs for git to run.
"""
