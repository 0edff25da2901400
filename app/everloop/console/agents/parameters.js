// The fields that describe a tool's parameters. Each row is one property of its JSON Schema.
import { html } from "../lib/ui.js";
import { Checkbox, Field } from "../parts/controls.js";
import { Rows } from "./rows.js";

const TYPES = new Map([
  ["string", "Text"],
  ["integer", "Whole number"],
  ["number", "Number"],
  ["boolean", "Yes or no"],
  ["array", "List"],
  ["object", "Object"],
]);
const BLANK = { name: "", schema: { type: "string" }, isRequired: true };

function parameterFields({ schema, isRequired }, change) {
  const { type, description = "", ...rules } = schema;
  const set = (keyword) => (event) => change({ schema: { ...schema, [keyword]: event.target.value || undefined } });
  const kept = Object.keys(rules).join(", ");
  return html`
    <${Field} label="Type" as="select" value=${TYPES.has(type) ? type : ""} onInput=${set("type")}>
      ${!TYPES.has(type) && html`<option value="">As in the JSON</option>`}
      ${[...TYPES].map(([value, text]) => html`<option key=${value} value=${value}>${text}</option>`)}
    <//>
    <${Field} label="Description" value=${description} onInput=${set("description")} />
    <div class="row-notes">
      <${Checkbox} label="Required" checked=${isRequired} onInput=${() => change({ isRequired: !isRequired })} />
      ${kept && html`<small>The JSON also has: ${kept}</small>`}
    </div>
  `;
}

export const Parameters = ({ tool, hint }) => html`
  <${Rows}
    title="Parameters"
    noun="parameter"
    example="order"
    hint=${hint}
    rows=${tool.get("parameters")}
    blank=${BLANK}
    onChange=${(parameters) => tool.set({ parameters })}
    >${parameterFields}<//
  >
`;
