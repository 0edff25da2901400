"""Runs Everloop inside an existing FastAPI application, behind that application's own login.

def caller(account: Annotated[Account, Depends(current_account)]) -> User:
    return User(account.id, agents=[support])

mount(app, "/agents", caller=caller, agents=[support])
"""

from everloop.embedding.identity import Operator, User
from everloop.embedding.mounting import Mounted, mount

__all__ = ["Mounted", "Operator", "User", "mount"]
