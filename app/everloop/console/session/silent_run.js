// Collapses consecutive silent wake-ups into one line, which opens to show them.
import { count } from "../lib/format.js";
import { html, useState } from "../lib/ui.js";
import { Icon } from "../parts/icon.js";
import { RelativeTime } from "../parts/states.js";

/** Draw the sends with these indexes, each with `draw(index)`, and put each run of silent ones behind one line. */
export function withSilentRuns(indexes, byIndex, draw) {
  const groups = [];
  for (const index of indexes) {
    const isSilent = byIndex.get(index)?.silent;
    if (isSilent && Array.isArray(groups.at(-1))) groups.at(-1).push(index);
    else groups.push(isSilent ? [index] : index);
  }
  return groups.map((group) =>
    Array.isArray(group)
      ? html`<${SilentRun} key="silent ${group[0]}" sends=${group.map((index) => byIndex.get(index))} draw=${draw} />`
      : draw(group),
  );
}

function SilentRun({ sends, draw }) {
  const [isOpen, setIsOpen] = useState(false);
  return html`
    <details class="silent" onToggle=${(event) => setIsOpen(event.currentTarget.open)}>
      <summary>
        <${Icon} name="chevron" />${count(sends.length, "silent wake-up")}
        <${RelativeTime} time=${sends.at(-1).ended_at} />
      </summary>
      ${isOpen && html`<div>${sends.map((send) => draw(send.index))}</div>`}
    </details>
  `;
}
