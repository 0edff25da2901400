"""The error for a mistake in a plugin, which shows the file and the line to look at."""

import linecache
import sysconfig
import traceback
from pathlib import Path

from everloop.domain.errors import SetupError, describe_error
from everloop.tools.callables import Place

_IMPORT_ADVICE = (
    "A plugin can import installed packages, and the modules in its own folder and in the working directory.\n"
    "  The plugin API is in `everloop` itself, as in `from everloop import tool, hook`."
)


class PluginError(SetupError):
    """A plugin cannot be loaded or started. `file` and `line` say where the mistake is, if that is known."""

    def __init__(self, message: str, place: Place | None = None, advice: str | None = None) -> None:
        self.file = place.file if place else None
        self.line = place.line if place else None
        super().__init__("\n  ".join(filter(None, (message, place and _quoted(place), advice))))

    @classmethod
    def caused_by(cls, error: BaseException, summary: str, otherwise: Place | None = None) -> "PluginError":
        """Describe an exception, at the last line of the user's own code that it passed through, or `otherwise`."""
        if isinstance(error, SyntaxError) and error.filename and error.lineno and Path(error.filename).is_file():
            return cls(f"{summary}: {type(error).__name__}: {error.msg}", Place(error.filename, error.lineno))
        frames = [Place(each.filename, each.lineno or 1) for each in traceback.extract_tb(error.__traceback__)]
        frames = [frame for frame in frames if not frame.file.startswith(("<", str(Path(__file__).parents[1]) + "/"))]
        libraries = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
        own = [frame for frame in frames if not frame.file.startswith(libraries)]
        # A plugin may itself be an installed package.
        installed = [frame for frame in frames if frame.file.startswith(libraries[1:])]
        place = own[-1] if own else otherwise or next(iter(installed), None)
        advice = _IMPORT_ADVICE if place and isinstance(error, ImportError) else None
        return cls(f"{summary}: {describe_error(error)}", place, advice)


def _quoted(place: Place) -> str:
    linecache.checkcache(place.file)
    return f"{place}: {linecache.getline(*place).strip()}"
