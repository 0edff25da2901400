// The controls that edit a message or regenerate its reply. Both replace that send and the user's later ones.
import { useAction } from "../lib/action.js";
import { path } from "../lib/api.js";
import { useDraft } from "../lib/drafts.js";
import { useResource } from "../lib/resource.js";
import { html, useState } from "../lib/ui.js";
import { Checkbox, Field, IconButton } from "../parts/controls.js";
import { FormDialog } from "../parts/dialog.js";
import { usePickedModel } from "../parts/model_picker.js";

/** Offer to restore the workspace, if this send or a later one may have changed it. */
function RestoreChoice({ route, send, choice, onChange }) {
  const found = useResource((api) => api.get(`${route}/checkpoints`, { order: "desc" }), [route]).data;
  if (!found?.data.some(({ kind, send_index }) => kind === "start" && send_index >= send.index)) return null;
  return html`
    <${Checkbox}
      label="Restore the workspace's files to before this message"
      checked=${Boolean(choice.restore_files)}
      onInput=${({ target }) => onChange(target.checked ? { restore_files: true } : {})}
    />
    ${
      choice.restore_files &&
      html`<${Checkbox}
        label="Overwrite files that somebody else has also changed"
        checked=${Boolean(choice.force_restore)}
        onInput=${({ target }) => onChange({ ...choice, force_restore: target.checked })}
      />`
    }
  `;
}

export function Redo({ session, send, log }) {
  const route = path`/sessions/${session.id}`;
  // A send that was steered has several inputs.
  const parts = log
    .filter(({ role, source }) => role === "user" && source === "user")
    .flatMap(({ content }) => content);
  const { text: texts = [], media = [] } = Object.groupBy(parts, ({ type }) => (type === "text" ? "text" : "media"));
  const draft = useDraft(`${route}/sends/${send.index}`, { text: texts.map(({ text }) => text).join("\n\n") });
  const model = usePickedModel();
  const [run, busy] = useAction();
  const [dialog, setDialog] = useState(null);
  const [restore, setRestore] = useState({});
  const hasLater = session.last_send?.index > send.index;
  const hasCalls = log.some(({ tool_calls }) => tool_calls.length);

  const replace = (api, input) =>
    api.post(`${route}/sends`, {
      input,
      after_send: send.index - 1,
      on_busy: "interrupt",
      background: true,
      options_of: send.index,
      model: null,
      ...model.optionsOf(route),
      ...restore,
    });
  const edit = (api, { text }) => replace(api, [...(text.trim() ? [{ type: "text", text }] : []), ...media]);
  const regenerate = (api) => replace(api, parts);
  function close() {
    setDialog(null);
    setRestore({});
  }
  const where = restore.restore_files ? " outside the workspace" : "";
  const toolsHint = ` What tools have done${where} is not undone, and the agent may do it again.`;
  const consequences = html`<p class="hint">
      This replaces the reply${hasLater && " and any later messages of the user"}.
      ${(hasLater || hasCalls) && toolsHint}
    </p>
    ${(hasLater || hasCalls) && html`<${RestoreChoice} route=${route} send=${send} choice=${restore} onChange=${setRestore} />`}`;

  return html`
    <${IconButton} icon="edit" label="Edit the message" onClick=${() => setDialog("edit")} />
    <${IconButton}
      icon="again"
      label="Regenerate the reply"
      busy=${busy}
      onClick=${() => (hasLater || hasCalls ? setDialog("regenerate") : run(regenerate))}
    />
    ${
      dialog === "edit" &&
      html`<${FormDialog} title="Edit the message" action="Send again" draft=${draft} onSubmit=${edit} onClose=${close}>
        <${Field} label="Text" as="textarea" rows="6" required=${!media.length} ...${draft.field("text")} />
        ${consequences}
      <//>`
    }
    ${
      dialog === "regenerate" &&
      html`<${FormDialog} title="Regenerate the reply?" action="Regenerate" onSubmit=${regenerate} onClose=${close}>
        ${consequences}
      <//>`
    }
  `;
}
