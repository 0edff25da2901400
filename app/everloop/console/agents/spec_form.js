// The form for an agent's spec.
import { useAction } from "../lib/action.js";
import { path } from "../lib/api.js";
import { useModels } from "../lib/models.js";
import { html, useEffect, useId, useRef } from "../lib/ui.js";
import { Button, Field, submitTo } from "../parts/controls.js";
import { Icon } from "../parts/icon.js";
import { ErrorMessage } from "../parts/states.js";
import { useToast } from "../parts/toasts.js";
import { faultProps, faultsIn, focusFirstFault, reveal, withToolNames } from "./faults.js";
import { MASK } from "./secrets.js";
import { LIMITS, toSpec } from "./spec.js";
import { Choice } from "./tool_fields.js";
import { Tools } from "./tools.js";
import { invalid, isSame } from "./values.js";
import { Conflict } from "./versions.js";

const PERMISSIONS = Object.entries({
  auto: "Run every tool, unless it needs an approval",
  edit: "Ask before any change but an edit of a file",
  ask: "Ask before any change",
  read_only: "Allow no changes",
});
const EXAMPLE = '{\n  "model_settings": {"max_tokens": 4000},\n  "fallback_models": ["openai/gpt-6-luna"]\n}';

/** Store the form's spec if the agent still has this `etag`. With none, there must be no such agent yet. */
async function store(api, form, etag) {
  const name = form.name.trim();
  try {
    return await api.put(path`/agents/${name}`, toSpec(form), etag ? { "If-Match": etag } : { "If-None-Match": "*" });
  } catch (error) {
    throw error.status === 412 && !etag ? invalid("name", `there is an agent named ${name} already`) : error;
  }
}

/**
 * `versions` has the current one first, and is empty for a new agent. `lead(faults)` renders the first field, and
 * `children` stand under it. `action` is the label of the button that saves.
 */
export function SpecForm({ draft, defaults, versions, action, lead, onSaved, children }) {
  const [run, busy, failure] = useAction({ draft, inline: true });
  const [toast, models, modelList] = [useToast(), useModels(), useId()];
  const [element, tried] = [useRef(), useRef()];
  const [form, current] = [draft.value, versions[0]];
  const isStale = current && form.etag !== current.etag;

  // An error is about what was sent, so it goes once that is changed. Each tool keeps its own until then.
  const error = failure && isSame({ ...tried.current, etag: form.etag }, form) ? failure : null;
  const faults = error?.faults ?? [];
  const faultsOf = (tool) =>
    failure
      ? faultsIn(failure.faults ?? [], `tools.${tried.current.tools.findIndex((sent) => isSame(sent, tool))}`)
      : [];
  useEffect(() => {
    if (failure?.status === 412) element.current.querySelector(".conflict")?.focus();
    else if (failure) focusFirstFault(element.current);
  }, [failure, isStale]);

  const save = (etag) =>
    run(async (api) => {
      const sent = (tried.current = draft.value);
      const stored = await store(api, sent, etag);
      // Whatever was typed while the request ran is kept.
      if (isSame(draft.value, sent)) draft.discard();
      else if (current) draft.change({ etag: stored.etag });
      onSaved(stored);
      toast(`${stored.name} is ${stored.etag === etag ? "still " : ""}at version ${stored.version}.`);
    });

  // These two buttons go away when they have worked, so they hand the focus on.
  const focusSave = () => element.current.querySelector("[type=submit]").focus();
  function discard() {
    focusSave();
    draft.discard();
  }
  function replace() {
    focusSave();
    if (element.current.reportValidity()) save(current.etag);
  }

  const field = (name, hint, place = name) => ({ ...draft.field(name), ...faultProps(faults, place, hint) });
  const limit = ([name, label]) => html`
    <${Field}
      label=${label}
      type="number"
      step="any"
      placeholder=${defaults.limits[name] ?? "No limit"}
      ...${field(name, undefined, `limits.${name}`)}
    />
  `;
  return html`
    <form
      ref=${element}
      class="spec-form"
      autocomplete="off"
      onSubmit=${submitTo(() => save(draft.value.etag))}
      onInvalidCapture=${(event) => reveal(event.target)}
    >
      <div class="page slim">
        ${
          isStale &&
          html`<${Conflict}
            base=${versions.find(({ etag }) => etag === form.etag)}
            current=${current}
            onReplace=${replace}
          />`
        }
        <div class="pair">
          ${lead(faults)}
          <${Field}
            label="Model"
            list=${modelList}
            spellcheck=${false}
            placeholder=${models.length ? `${models[0]} (the default)` : "The service's default"}
            ...${field("model", "Pick one, or type any name.")}
          />
          <datalist id=${modelList}>${models.map((name) => html`<option value=${name} />`)}</datalist>
        </div>
        ${children}
        <${Field}
          label="Instructions"
          as="textarea"
          class="instructions"
          rows="7"
          placeholder="You help the customers of a shop. Be brief."
          ...${field("instructions")}
        />
        <${Tools}
          key=${draft.name}
          forms=${form.tools}
          stored=${current?.spec.tools ?? []}
          faultsOf=${faultsOf}
          onChange=${(tools) => draft.change({ tools })}
        />
        <section class="stack">
          <h2>Limits</h2>
          <${Choice} label="Permissions" options=${PERMISSIONS} ...${field("permissions")} />
          <div class="pair">${Object.entries(LIMITS).map(limit)}</div>
        </section>
        <details class="more-fields" open=${Boolean(draft.base.other_settings)}>
          <summary><${Icon} name="chevron" />Other settings</summary>
          <${Field}
            label="The rest of the spec, as JSON"
            as="textarea"
            class="code"
            rows="8"
            spellcheck=${false}
            placeholder=${EXAMPLE}
            ...${field("other_settings", `Such as context, hooks or output_schema. ${MASK} keeps a hook's secret only while its point and URL stay the same.`)}
          />
        </details>
      </div>
      <footer>
        <${ErrorMessage} error=${error && withToolNames(error, form.tools)} />
        <div class="actions">
          <${Button} type="submit" kind="primary" busy=${busy}>${action}<//>
          ${draft.isChanged && html`<${Button} onClick=${discard}>Discard changes<//>`}
          <span class="hint wide-only">A change makes a new version. Running sends keep theirs.</span>
        </div>
      </footer>
    </form>
  `;
}
