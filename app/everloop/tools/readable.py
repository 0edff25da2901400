"""Converts a page's HTML to Markdown.

It runs as a separate process with limits on CPU and memory, because a thread could not be stopped on a hostile page:

python readable.py URL < html > markdown
"""

from __future__ import annotations

import re
import resource
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

MAX_CHARS = 1_000_000

_MAX_MEMORY_BYTES = 2**30
_MAX_CPU_SECONDS = 10
_MAY_NEED_REPAIR = re.compile(
    r"<(su[bp]|template|noscript|img|msqrt|(html|body)\b[^<>]{0,500}style)\b|id=.?[^ <>]{0,40}S:"
    r"|katex-html|until-found|tabpanel|vertical-align",
    re.IGNORECASE,
)
_STREAMED_SEGMENT = re.compile(r"(.*)S:([0-9a-f]+)")
_COMPLETED_BOUNDARY = re.compile(r'\$R[CR]\("([^"]+)",\s*"([^"]+)"')
# These read the same on the line, as in 1st, fact[1] and Brand™.
_PLAIN_SUPERSCRIPT = re.compile(r"st|nd|rd|th|\[.*\]|\((R|TM)\)|[®™©*†‡]*", re.DOTALL)
_SCRIPT_STYLE = re.compile(r"vertical-align\s*:\s*(sup|sub)", re.IGNORECASE)
_SIMPLE_SCRIPT = re.compile(r"[-+\u2212]?(\d+|\w)")
_MIN_NOSCRIPT_CHARS = 300


def _repaired(html: str) -> str:
    """Return the page as a browser would show it, where the converter would lose content or change its meaning."""
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(html)
    _place_streamed_segments(page, {segment: boundary for boundary, segment in _COMPLETED_BOUNDARY.findall(html)})
    # Some pages hide themselves until a script has run.
    for node in page.css("html[style], body[style]"):
        del node.attrs["style"]
    for node in page.css('[hidden="until-found"], [role="tabpanel"][hidden]'):
        del node.attrs["hidden"]
    # KaTeX writes a formula twice, and this copy is only glyphs to be placed by a style sheet.
    for node in reversed(page.css(".katex-mathml + .katex-html")):
        node.decompose()
    # A short one only asks for JavaScript. A long one is the page for readers without it, as on Discourse forums.
    for node in page.css("body noscript"):
        if len(node.text(strip=True)) >= _MIN_NOSCRIPT_CHARS:
            node.unwrap()
    # In a table, an image is often the whole value, such as a tick or a flag.
    for node in page.css("td img[alt], img.emoji[alt]"):
        node.replace_with(node.attributes["alt"] or "")
    # The converter writes only what is under a MathML root.
    for node in page.css("msqrt"):
        if node.first_child:
            node.first_child.insert_before("sqrt(")
            node.insert_child(")")
    # Google Docs and many editors raise text with a style.
    for node in reversed(page.css('sup, sub, span[style*="vertical-align" i]')):
        _mark_script(node)
    return page.html or ""


def _place_streamed_segments(page: LexborHTMLParser, boundaries: dict[str, str]) -> None:
    """Do what React's script would: move each late part, `S:n`, to its placeholder `P:n` or its boundary `B:n`.

    `boundaries` has those that the page's scripts name for each part, since React 18 numbers the two apart.
    """
    places = {node.id: node for node in page.css("template[id]")}
    for segment in page.css('[hidden][id*="S:"], [hidden] > [id*="S:"], [hidden] > * > [id*="S:"]'):
        if not (found := _STREAMED_SEGMENT.fullmatch(segment.id or "")):
            continue
        prefix, number = found.groups()
        placeholder = places.pop(f"{prefix}P:{number}", None)
        boundary = None if placeholder else places.pop(boundaries.get(found[0], f"{prefix}B:{number}"), None)
        if not (place := placeholder or boundary):
            # Without its place, the part still belongs to the page.
            with suppress(KeyError):
                del segment.attrs["hidden"]
            continue
        if boundary:
            _remove_fallback(boundary)
        for child in list(segment.iter(include_text=True)):
            # This inserts a copy, whose own placeholders are the ones that later parts must go to.
            place.insert_before(child)
            if (moved := place.prev) and moved.is_element_node:
                places |= {inner.id: inner for inner in moved.css("template[id]")}


def _remove_fallback(boundary: LexborNode) -> None:
    """Remove what follows a boundary, up to the comment that ends it. Boundaries can be nested."""
    depth, node = 1, boundary.next
    fallback: list[LexborNode] = []
    while node:
        comment = (node.html or "") if node.is_comment_node else ""
        depth += comment.startswith("<!--$") - (comment == "<!--/$-->")
        if not depth:
            for each in fallback:
                each.decompose(recursive=False)
            return
        fallback.append(node)
        node = node.next


def _mark_script(node: LexborNode) -> None:
    """Write a superscript as `10^6` and a subscript as `H_2O`, since their text alone would join the base."""
    styled = _SCRIPT_STYLE.search(node.attributes.get("style") or "")
    kind, whole = styled[1].lower() if styled else node.tag, node.text()
    text = whole.strip()
    if kind == "span" or not text or node.css_first("a[href]"):
        return
    if kind == "sup" and _PLAIN_SUPERSCRIPT.fullmatch(text):
        return
    space = whole[len(whole.rstrip()) :]
    following = space or _text_after(node)
    is_simple = _SIMPLE_SCRIPT.fullmatch(text) and not following[:1].isdigit()
    node.replace_with(("^" if kind == "sup" else "_") + (text if is_simple else f"({text})") + space)


def _text_after(node: LexborNode) -> str:
    """Return the text of the next node. React puts a comment between two pieces of text."""
    after = node.next
    while after and after.is_comment_node:
        after = after.next
    return after.text() if after else ""


def _to_markdown(html: str, url: str) -> str:
    from html_to_markdown import ConversionOptions, PreprocessingOptions, convert

    options = ConversionOptions(
        base_url=url,
        compact_tables=True,
        extract_metadata=False,
        skip_images=True,
        # Some sites wrap the whole page in a form.
        preprocessing=PreprocessingOptions(remove_forms=False),
    )
    converted = convert(_repaired(html) if _MAY_NEED_REPAIR.search(html) else html, options)
    too_deep = any("depth" in str(warning.kind).lower() for warning in converted.warnings)
    return (converted.content or "") + ("\n<cut: part of the page is nested too deeply>" if too_deep else "")


def _main() -> None:
    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_CPU: _MAX_CPU_SECONDS, resource.RLIMIT_DATA: _MAX_MEMORY_BYTES}
    for kind, limit in limits.items():
        # A lower limit may be in force already.
        with suppress(ValueError):
            resource.setrlimit(kind, (limit, limit))
    text = _to_markdown(sys.stdin.buffer.read().decode(), sys.argv[1])
    sys.stdout.buffer.write(text[: MAX_CHARS + 1].encode(errors="replace"))


if __name__ == "__main__":
    _main()
