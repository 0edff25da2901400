// The choice of an agent's version, and what sets that version apart.
import { html } from "../lib/ui.js";
import { Button } from "../parts/controls.js";
import { Icon } from "../parts/icon.js";
import { Changes } from "./changes.js";
import { Choice } from "./tool_fields.js";

const WHEN = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** `versions` has the current one first. `hasDraft(version)` says whether one has changes that are not saved. */
export function VersionChoice({ versions, shown, hasDraft, onChoose, onMore }) {
  const option = (one) => [
    one.version,
    [one.version, one === versions[0] && "current", hasDraft(one) && "edited", WHEN.format(new Date(one.created_at))]
      .filter(Boolean)
      .join(" · "),
  ];
  function listOlder(event) {
    // The button goes away after the last page.
    event.currentTarget.parentElement.querySelector("select").focus();
    onMore();
  }
  return html`
    <div class="stack tight">
      <${Choice}
        label="Version"
        options=${versions.map(option)}
        value=${shown.version}
        onChange=${(event) => onChoose(Number(event.target.value))}
      />
      ${onMore && html`<${Button} kind="quiet" onClick=${listOlder}>List older versions<//>`}
    </div>
  `;
}

/** Compare an old version with the current one, and the current one with the one before it. */
export function VersionChanges({ versions: [current, previous], shown }) {
  if (shown !== current) {
    return html`
      <section class="callout">
        <h2>Version ${shown.version} is not the current one</h2>
        <p>Saving it makes version ${current.version + 1}. This is how it differs from version ${current.version}:</p>
        <${Changes} before=${current.spec} after=${shown.spec} />
      </section>
    `;
  }
  return (
    previous &&
    html`<details class="more-fields">
      <summary><${Icon} name="chevron" />Changes from version ${previous.version}</summary>
      <${Changes} before=${previous.spec} after=${current.spec} />
    </details>`
  );
}

/** `base` is the version that was current when the editing began, if it is still listed. */
export const Conflict = ({ base, current, onReplace }) => html`
  <section class="callout conflict" tabindex="-1" aria-label="Conflict">
    <h2>Version ${current.version} was saved after you began to edit</h2>
    <p>Your changes are still in the form. Saving them would undo ${base ? "what has changed since:" : "that."}</p>
    ${base && html`<${Changes} before=${base.spec} after=${current.spec} />`}
    <div class="actions"><${Button} onClick=${onReplace}>Save mine over version ${current.version}<//></div>
  </section>
`;
