// Shows how one spec differs from another, field by field.
import { humanize } from "../lib/format.js";
import { asText, escapeBidi } from "../lib/json.js";
import { html, useMemo } from "../lib/ui.js";
import { isObject, isSame, withoutNulls } from "./values.js";

// Texts that differ in more words than this are shown whole, one after the other.
const MAX_EDITS = 400;

/** Key the tools by name, so that adding one does not look like a change to each that follows it. */
function comparable(spec, other) {
  const isInBoth = (name) => other.tools.some((tool) => tool.name === name);
  // What was read from an OpenAPI document is long, and says nothing more if the whole entry is added or removed.
  const fieldsOf = (tool) => withoutNulls(isInBoth(tool.name) ? tool : { ...tool, resolved: null });
  return {
    ...spec,
    tools: Object.fromEntries(spec.tools.map((tool) => [tool.name, fieldsOf(tool)])),
    order_of_tools: spec.tools
      .map(({ name }) => name)
      .filter(isInBoth)
      .join(", "),
  };
}

function differences(before, after, path) {
  if (isSame(before, after)) return [];
  if (!isObject(before) || !isObject(after)) return [{ path, before, after }];
  const names = new Set([...Object.keys(before), ...Object.keys(after)]);
  const own = (object, name) => (Object.hasOwn(object, name) ? object[name] : undefined);
  return [...names].flatMap((name) => differences(own(before, name), own(after, name), [...path, name]));
}

function marked(before, after) {
  const [old, now] = [before, after].map((value) => (value == null ? "" : escapeBidi(asText(value))));
  const isProse = /\s/.test(old) && /\s/.test(now) && old !== now;
  const words = isProse && Diff.diffWordsWithSpace(old, now, { maxEditLength: MAX_EDITS });
  if (!words) return html`${old && html`<del>${old}</del>`}${old && now && " → "}${now && html`<ins>${now}</ins>`}`;
  return words.map(({ added, removed, value }) =>
    added ? html`<ins>${value}</ins>` : removed ? html`<del>${value}</del>` : value,
  );
}

export function Changes({ before, after }) {
  return useMemo(() => {
    const found = differences(comparable(before, after), comparable(after, before), []);
    const row = ({ path: [first, ...rest], before, after }) => {
      const label = [humanize(first), ...rest].join(", ");
      const whole = before == null ? "added" : after == null ? "removed" : null;
      return html`
        <li class=${whole && "whole"}>
          <span class="line"><strong>${label}</strong>${whole && html`<span class="tag">${whole}</span>`}</span>
          <pre tabindex="0" role="group" aria-label="Change to ${label}">${marked(before, after)}</pre>
        </li>
      `;
    };
    if (!found.length) return html`<p class="hint">They are the same, apart from any secrets.</p>`;
    return html`<ul class="changes">
      ${found.map(row)}
    </ul>`;
  }, [before, after]);
}
