// Renders a model's Markdown. Raw HTML is shown as text. An image becomes a link, since loading it could leak data.
import { html, useLayoutEffect, useMemo, useRef } from "../lib/ui.js";
import { Marked } from "../vendor/marked/marked.esm.js";

// Parsing can take time that grows with the square of the length, and it blocks the page.
const MAX_CHARS = 50_000;
const PARSE_TIMEOUT_MS = 1000;
const SANITIZE_OPTIONS = {
  ALLOWED_TAGS:
    "a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre strong table tbody td th thead tr ul".split(" "),
  ALLOWED_ATTR: ["href", "title", "start", "align"],
  ADD_URI_SAFE_ATTR: ["start", "align"],
  ALLOWED_URI_REGEXP: /^(?:https?:\/\/|mailto:)/i,
  ALLOW_DATA_ATTR: false,
  ALLOW_ARIA_ATTR: false,
  RETURN_DOM_FRAGMENT: true,
};

const renderer = {
  checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
  image(token) {
    return this.link({ ...token, tokens: [{ type: "text", text: `Image: ${token.text || token.href}` }] });
  },
};

/** Return a parser that throws once the deadline has passed. */
function parserUntil(deadline) {
  // marked tries `space` and `escape` at every step. Returning false runs its own tokenizer; undefined means no match.
  function checkDeadline() {
    if (performance.now() > deadline) throw new RangeError("Parsing takes too long.");
    return false;
  }
  return new Marked({
    breaks: true,
    renderer,
    tokenizer: {
      space: checkDeadline,
      escape: checkDeadline,
      html() {},
      tag() {},
      // One tilde means "about", as in ~$20.
      del: (source) => (source.startsWith("~~") ? false : undefined),
      // A footnote would be read as a link's address, and not be shown.
      def: (source) => (/^ {0,3}\[\^/.test(source) ? undefined : false),
    },
  });
}

/** Return the HTML of each top-level block, or null if the text cannot be parsed within the limits. */
function parseBlocks(text) {
  if (text.length > MAX_CHARS) return null;
  const marked = parserUntil(performance.now() + PARSE_TIMEOUT_MS);
  try {
    return marked
      .lexer(text)
      .map((token) => marked.parser([token]))
      .filter(Boolean);
  } catch {
    // Parsing was too slow, or the nesting overflowed the stack.
    return null;
  }
}

/** One sanitised block. It is redrawn only when it changes, so a selection survives while the reply streams. */
function Block({ markup }) {
  const element = useRef();
  useLayoutEffect(() => {
    const clean = DOMPurify.sanitize(markup, SANITIZE_OPTIONS);
    for (const link of clean.querySelectorAll("a[href]")) Object.assign(link, { target: "_blank", rel: "noreferrer" });
    // These can scroll sideways, which the keyboard must be able to do too.
    for (const wide of clean.querySelectorAll("pre, table")) wide.tabIndex = 0;
    element.current.replaceChildren(clean);
  }, [markup]);
  return html`<div ref=${element} />`;
}

export function Markdown({ text }) {
  const unparsedText = useRef(null);
  return useMemo(() => {
    // Once a draft has failed to parse, it is not parsed again for each new word.
    const blocks = unparsedText.current && text.startsWith(unparsedText.current) ? null : parseBlocks(text);
    unparsedText.current = blocks ? null : text;
    if (!blocks) return html`<div class="markdown plain">${text}</div>`;
    return html`<div class="markdown">${blocks.map((markup) => html`<${Block} markup=${markup} />`)}</div>`;
  }, [text]);
}
