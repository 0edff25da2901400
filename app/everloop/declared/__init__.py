"""The agents that a project declares, in code or in `everloop.toml`."""
