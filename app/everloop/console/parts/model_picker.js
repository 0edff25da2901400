// Picks the model for a session's next sends, in place of its agent's.
import { useChoice, useDrafts } from "../lib/drafts.js";
import { useModels } from "../lib/models.js";
import { html } from "../lib/ui.js";
import { Icon } from "./icon.js";

const choiceOf = (route) => `${route}/model`;

/** Return `optionsOf(route)`, the send's fields for the model that was picked there, and `copy(from, to)`. */
export function usePickedModel() {
  const drafts = useDrafts();
  const picked = (route) => drafts.get(choiceOf(route)).choice;
  return {
    optionsOf: (route) => (picked(route) ? { model: picked(route) } : {}),
    copy: (from, to) => picked(from) && drafts.update(choiceOf(to), { choice: picked(from) }),
  };
}

export function ModelPicker({ route }) {
  const [model, setModel] = useChoice(choiceOf(route), "");
  const names = [...new Set([...useModels(), model])].filter(Boolean);
  return html`
    <label class="picker">
      <${Icon} name="layers" />
      <select aria-label="Model for this chat" value=${model} onChange=${(event) => setModel(event.target.value)}>
        <option value="">Agent's model</option>
        ${names.map((name) => html`<option key=${name}>${name}</option>`)}
      </select>
    </label>
  `;
}
