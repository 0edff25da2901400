"""What an agent is told about its workspace: the AGENTS.md files, the state of git, and a map of the files."""
