"""The API's objects as `TypedDict`s, under their names in the OpenAPI document.

They are plain dictionaries that nothing checks at run time, so the fields and events of a newer service pass through.
"""

from everloop_client.generated.types import *  # noqa: F403
