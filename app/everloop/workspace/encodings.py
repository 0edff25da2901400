"""Keeps an edit from damaging a file that is not in UTF-8, which is the only encoding that the tools write."""

import codecs
import re
from collections import Counter

from everloop.domain.errors import Conflict
from everloop.workspace.text import Text

_UNDECODED = re.compile("[\udc80-\udcff]")
_NOT_ASCII = re.compile("[^\0-\x7f\udc80-\udcff]")
# ISO-2022 has only ASCII bytes, and switches to its two-byte characters with this sequence.
_ISO_2022 = re.compile("\x1b\\$[@AB()]")
# Python and Ruby name an encoding in a comment on one of the first two lines, and XML in its declaration.
_DECLARED = re.compile(r"""(?:.*\n)?(?:[ \t]*#|<\?xml).{0,200}?coding[:=][ \t"']*([\w-]+)""", re.IGNORECASE)
# In Shift JIS, GBK and Big5, these bytes can be the second half of a character.
_SECOND_HALF = re.compile("[^\0-\x7f][@-~]")
_ADVICE = "Convert the file with iconv in bash first, or make the change there."


def is_in_another_encoding(file: Text) -> bool:
    return bool(_UNDECODED.search(file.raw) or _ISO_2022.search(file.raw))


def check_one_encoding(path: str, before: Text, after: Text) -> None:
    """Raise Conflict if a change adds UTF-8 to a file in another encoding, or replaces what could not be read."""
    is_foreign = is_in_another_encoding(before)
    if not (is_foreign or (before.raw.isascii() and _declares_another(before))):
        return
    added = Counter(_NOT_ASCII.findall(after.raw)) - Counter(_NOT_ASCII.findall(before.raw))
    if is_foreign and "\ufffd" in added:
        cause = "each \ufffd that you see stands for text that writing it back would destroy"
    elif added and (is_in_another_encoding(after) or _declares_another(after)):
        cause = f"adding {next(iter(added))!r} would leave it in two encodings"
    else:
        return
    raise Conflict("not_utf8", f"{path} is not in UTF-8, so {cause}. {_ADVICE}")


def check_whole_characters(file: Text, around_start: str) -> None:
    """Raise Conflict if an edit may start inside a character. `around_start` has the one before it, and its first."""
    if _SECOND_HALF.match(around_start) and is_in_another_encoding(file):
        cause = "The file is not in UTF-8, and old_string may start in the middle of a character"
        raise Conflict("not_utf8", f"{cause}. {_ADVICE}")


def _declares_another(file: Text) -> bool:
    """Return whether the file names an encoding that is not UTF-8. A heading such as `# Coding: tips` names none."""
    if not (declared := _DECLARED.match(file.raw)):
        return False
    try:
        return not codecs.lookup(declared[1]).name.startswith("utf-8")
    except LookupError:
        return declared[1].lower() == "windows-31j"
