"""Works on a folder through a remote service, by keeping a copy of it in the session's workspace."""
