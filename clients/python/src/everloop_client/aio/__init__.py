"""The async client. `openapi/generate.py` writes its sync twin to `generated/sync/`, so change only this one."""
