// The controls that edit a message or regenerate its reply. Both replace that send and the user's later ones.
import { useAction } from "../lib/action.js";
import { path } from "../lib/api.js";
import { useDraft } from "../lib/drafts.js";
import { html, useState } from "../lib/ui.js";
import { Field, IconButton } from "../parts/controls.js";
import { FormDialog } from "../parts/dialog.js";
import { usePickedModel } from "../parts/model_picker.js";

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
    });
  const edit = (api, { text }) => replace(api, [...(text.trim() ? [{ type: "text", text }] : []), ...media]);
  const regenerate = (api) => replace(api, parts);
  const close = () => setDialog(null);
  const consequences = html`<p class="hint">
    This replaces the reply${hasLater && " and any later messages of the user"}.
    ${(hasLater || hasCalls) && " What tools have done is not undone, and the agent may do it again."}
  </p>`;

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
