// The list of an agent's tools, and the dialog that adds one.
import { useResource } from "../lib/resource.js";
import { html, useRef, useState } from "../lib/ui.js";
import { Button } from "../parts/controls.js";
import { Dialog } from "../parts/dialog.js";
import { Icon } from "../parts/icon.js";
import { ErrorMessage } from "../parts/states.js";
import { ToolCard } from "./tool_card.js";
import { KINDS } from "./tool_kinds.js";
import { toToolForm } from "./tool_spec.js";

const NOTHING_LISTED = { builtin: [], python: [], mcp: [] };

/** `forms` are the tools that are being edited, and `stored` are those of the current version. */
export function Tools({ forms, stored, faultsOf, onChange }) {
  const catalog = useResource((api) => api.get("/catalog/tools"), [], { onlyInputs: true });
  const [isChoosing, setIsChoosing] = useState(false);
  const [section, added] = [useRef(), useRef()];

  function add(type) {
    added.current = toToolForm(
      { type, name: "", ...KINDS.get(type).blank },
      Math.max(-1, ...forms.map(({ key }) => key)) + 1,
    );
    setIsChoosing(false);
    onChange([...forms, added.current]);
  }

  function remove(position) {
    section.current.querySelector("header button").focus();
    onChange(forms.toSpliced(position, 1));
  }

  const card = (form, position) => html`
    <${ToolCard}
      key=${form.key}
      form=${form}
      stored=${stored}
      catalog=${catalog.data ?? NOTHING_LISTED}
      faults=${faultsOf(form)}
      isNew=${form === added.current}
      onChange=${(changed) => onChange(forms.with(position, changed))}
      onRemove=${() => remove(position)}
    />
  `;
  const choice = ([type, { icon, title, about }]) => html`
    <button type="button" onClick=${() => add(type)}>
      <${Icon} name=${icon} /><span><strong>${title}</strong> <small>${about}</small></span>
    </button>
  `;
  return html`
    <section ref=${section} class="stack tight">
      <header class="actions spread">
        <h2>Tools</h2>
        <${Button} icon="plus" onClick=${() => setIsChoosing(true)}>Add a tool<//>
      </header>
      <${ErrorMessage} error=${catalog.error} />
      ${forms.length ? forms.map(card) : html`<p class="hint no-tools">A tool lets the model look things up, or act.</p>`}
      ${
        isChoosing &&
        html`<${Dialog} title="Add a tool" onClose=${() => setIsChoosing(false)}>
          <div class="tour tool-kinds">${[...KINDS].map(choice)}</div>
        <//>`
      }
    </section>
  `;
}
