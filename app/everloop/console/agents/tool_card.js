// One tool of an agent, as a form or as JSON.
import { asText } from "../lib/json.js";
import { html, useEffect, useRef, useState } from "../lib/ui.js";
import { Button, Field } from "../parts/controls.js";
import { Icon } from "../parts/icon.js";
import { ErrorMessage } from "../parts/states.js";
import { faultProps } from "./faults.js";
import { MASK } from "./secrets.js";
import { Approval, Policy } from "./tool_fields.js";
import { KINDS } from "./tool_kinds.js";
import { toTool, toToolForm, valueOf, withEdits } from "./tool_spec.js";
import { invalid, isObject } from "./values.js";

const isListOf = (value, check) => Array.isArray(value) && value.every(check);
const isText = (value) => typeof value === "string";
const SHAPES = {
  type: (type) => KINDS.has(type),
  only: (names) => isListOf(names, isText),
  operations: (choices) => isListOf(choices, (choice) => isText(choice?.operation ?? choice)),
  headers: (headers) => isObject(headers) && Object.values(headers).every(isText),
  parameters: (schema) => isObject(schema) && isListOf(Object.values(schema.properties ?? {}), (one) => one !== null),
};

/** Return the other way of editing the same tool, or throw if what was typed does not fit it. */
function switched(form) {
  const spec = toTool(form, "");
  if (form.json === undefined) return { ...form, json: asText(spec) };
  const odd = Object.keys(SHAPES).find(
    (field) => (field === "type" || spec[field] != null) && !SHAPES[field](spec[field]),
  );
  if (odd) throw invalid(odd, "the form cannot show this value");
  return toToolForm(spec, form.key);
}

/** `stored` are the current version's tools, and `faults` are those of this tool, with paths that start inside it. */
export function ToolCard({ form, stored, catalog, faults, isNew, onChange, onRemove }) {
  const card = useRef();
  const [refusal, setRefusal] = useState(null);
  useEffect(() => {
    if (!isNew) return;
    card.current.open = true;
    card.current.querySelector("input, select").focus();
  }, []);

  const kind = KINDS.get(form.spec.type);
  const get = (field) => valueOf(form, field);
  const set = (fields) => onChange(withEdits(form, fields));
  const field = (name, hint) => ({
    value: get(name),
    onInput: (event) => set({ [name]: event.target.value }),
    ...faultProps(faults, name, hint),
  });
  const tool = { spec: form.spec, stored, get, set, field };

  function switchView() {
    try {
      onChange(switched(form));
    } catch (error) {
      setRefusal({ error, form });
    }
  }

  const asForm = () => html`
    <${kind.Fields} tool=${tool} catalog=${catalog} />
    <${Approval} tool=${tool} />
    <details class="more-fields">
      <summary><${Icon} name="chevron" />More settings</summary>
      <div class="pair">${[Policy, ...kind.more].map((Fields) => html`<${Fields} tool=${tool} />`)}</div>
    </details>
  `;
  const asJson = () => html`
    <${Field}
      label="The tool as JSON"
      as="textarea"
      class="code"
      rows="14"
      spellcheck=${false}
      value=${form.json}
      onInput=${(event) => onChange({ ...form, json: event.target.value })}
      ...${faultProps(faults, "", `${MASK} keeps a stored secret only while the name and the URL stay the same.`)}
    />
  `;
  const [isJson, name] = [form.json !== undefined, get("name").trim() || "New tool"];
  return html`
    <details ref=${card} class="tool-card" aria-label=${name} data-faulty=${faults.length > 0}>
      <summary>
        <${Icon} name="chevron" /><strong class="name">${name}</strong><span class="tag">${kind.title}</span>
        ${!isJson && get("approval") && html`<span class="tag wait">approval</span>`}
        ${faults.length > 0 && html`<span class="tag bad">needs a fix</span>`}
        <span class="hint name wide-only">${isJson ? "" : get("url")}</span>
      </summary>
      <div class="stack">
        ${isJson ? asJson() : asForm()}
        <${ErrorMessage} error=${refusal?.form === form && refusal.error} />
        <div class="actions spread">
          <${Button} kind="quiet" icon="edit" onClick=${switchView}>${isJson ? "Edit as a form" : "Edit as JSON"}<//>
          <${Button} kind="quiet" icon="trash" onClick=${onRemove}>Remove the tool<//>
        </div>
      </div>
    </details>
  `;
}
