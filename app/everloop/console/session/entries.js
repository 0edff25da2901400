// The inspector's panel that lists and edits a session's entries.
import { path } from "../lib/api.js";
import { useDraft } from "../lib/drafts.js";
import { useList } from "../lib/resource.js";
import { html, useState } from "../lib/ui.js";
import { Button, Checkbox, Field, IconButton } from "../parts/controls.js";
import { FormDialog } from "../parts/dialog.js";
import { Icon } from "../parts/icon.js";
import { Empty, ErrorMessage, Loaded, RelativeTime } from "../parts/states.js";

const KINDS = ["note", "fact", "question", "requirement", "plan", "lesson"];
const FIDELITIES = ["full", "summary", "index", "archive"];
const SUMMARY_CHARS = 120;
const BLANK = { path: "", body: "", summary: "", kind: "note", fidelity: "full", pinned: false };

// An entry that was given no summary has the start of its body as one.
const words = (text) => text.replace(/\s+/g, " ").trim();
const hasOwnSummary = ({ summary, body }) => !words(body).startsWith(words(summary).replace(/…$/, ""));

export function Entries({ route }) {
  const entries = useList(`${route}/entries`);
  const [editing, setEditing] = useState(null);
  const [deleting, setDeleting] = useState(null);
  const row = (entry) => html`
    <li key=${entry.id}>
      <div>
        <span class="line"
          ><code class="name">${entry.path}</code
          >${entry.pinned && html`<span class="tag"><${Icon} name="pin" />pinned</span>`}</span
        >
        ${hasOwnSummary(entry) && html`<p class="clamped strong">${entry.summary}</p>`}
        <p class="clamped">${entry.body}</p>
        <span class="meta wraps">
          <span>${entry.scope} ${entry.kind}</span>${entry.fidelity !== "full" && html`<span>${entry.fidelity}</span>`}
          <span>${entry.shared ? "shared" : `only for ${entry.agent}`}</span>
          ${entry.public && html`<span>shown to the user</span>`}
          <span>by ${entry.author}</span><${RelativeTime} time=${entry.updated_at} />
        </span>
      </div>
      <${IconButton} icon="edit" label="Edit ${entry.path}" onClick=${() => setEditing(entry)} />
      <${IconButton} icon="trash" label="Delete ${entry.path}" onClick=${() => setDeleting(entry)} />
    </li>
  `;
  const empty = html`<${Empty} icon="note" title="No entries"
    >Notes, facts and plans that the agent keeps outside the conversation.<//
  >`;
  return html`
    <div class="actions spread">
      <h2>Entries</h2>
      <${Button} icon="plus" onClick=${() => setEditing(BLANK)}>Add an entry<//>
    </div>
    <${Loaded} resource=${entries} empty=${empty}
      >${(found) =>
        html`<ul class="rows">
          ${found.map(row)}
        </ul>`}<//
    >
    ${editing && html`<${EntryForm} route=${route} entry=${editing} latest=${entries.data?.find(({ id }) => id === editing.id)} onClose=${() => setEditing(null)} />`}
    ${
      deleting &&
      html`<${FormDialog}
        title="Delete ${deleting.path}?"
        action="Delete"
        kind="danger"
        onClose=${() => setDeleting(null)}
        onSubmit=${(api) => api.delete(route + path`/entries/${deleting.id}`, { "If-Match": deleting.etag })}
      >
        <p>The agent will no longer see it.</p>
      <//>`
    }
  `;
}

/** `latest` is the entry as it is stored now, which someone else may have changed since the form was opened. */
function EntryForm({ route, entry, latest, onClose }) {
  const draft = useDraft(`${route}/entries/${entry.id ?? "new"}`, {
    ...entry,
    summary: hasOwnSummary(entry) ? entry.summary : "",
  });
  const [replacing, setReplacing] = useState(null);

  async function change(api, values, etag) {
    const entryRoute = route + path`/entries/${entry.id}`;
    const wasCleared = !values.summary && draft.base.summary;
    const summary = wasCleared ? words(values.body).slice(0, SUMMARY_CHARS) || null : values.summary;
    const saved = await api.patch(entryRoute, { ...values, summary }, { "If-Match": etag });
    // The service takes an unchanged summary of a new body for an old one, but this one was on the screen.
    if (summary && saved.summary !== summary) await api.patch(entryRoute, { summary }, { "If-Match": saved.etag });
  }

  async function save(api, { body, summary, kind, fidelity, pinned, etag, ...rest }) {
    const values = { path: rest.path.trim(), body, summary: summary.trim() || null, kind, fidelity, pinned };
    if (entry.id) return change(api, values, replacing ?? etag);
    return api.post(`${route}/entries`, values, { "If-None-Match": "*" }).catch((error) => {
      throw error.status === 412 ? new Error(`There is an entry at ${values.path} already.`) : error;
    });
  }

  function showConflict(error) {
    if (error.status !== 412 || !latest) return null;
    return html`
      <${ErrorMessage} error=${error} />
      <pre tabindex="0" role="group" aria-label="Their version">${latest.body}</pre>
      <${Checkbox}
        label="Save mine over theirs"
        checked=${replacing === latest.etag}
        onInput=${(event) => setReplacing(event.target.checked ? latest.etag : null)}
      />
    `;
  }

  const options = (values) => values.map((value) => html`<option>${value}</option>`);
  return html`
    <${FormDialog}
      title=${entry.id ? "Edit the entry" : "Add an entry"}
      action="Save"
      draft=${draft}
      onSubmit=${save}
      showError=${showConflict}
      onClose=${onClose}
    >
      <${Field} label="Path" class="code" placeholder="customer/preferences" required ...${draft.field("path")} />
      <${Field} label="Body" as="textarea" rows="6" ...${draft.field("body")} />
      <${Field}
        label="Summary"
        hint="The model sees this when there is no room for all of it. By default it is the first words."
        ...${draft.field("summary")}
      />
      <div class="pair">
        <${Field} label="Kind" as="select" ...${draft.field("kind")}>${options(KINDS)}<//>
        <${Field} label="Shown to the model as" as="select" ...${draft.field("fidelity")}>${options(FIDELITIES)}<//>
      </div>
      <${Checkbox} label="Pinned: never shortened to make room" ...${draft.checkbox("pinned")} />
    <//>
  `;
}
