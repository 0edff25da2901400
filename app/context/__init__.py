"""Log in, prompt out. No I/O."""

from app.context.build import RENDERER_VERSION, build

__all__ = ["RENDERER_VERSION", "build"]
