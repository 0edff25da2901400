// The form for an agent. Common fields have their own inputs, and the rest of the spec is edited as JSON.
import { useAction } from "../lib/action.js";
import { path } from "../lib/api.js";
import { parseJsonObject } from "../lib/json.js";
import { useList } from "../lib/resource.js";
import { link, navigate } from "../lib/route.js";
import { html, useState } from "../lib/ui.js";
import { Button, Field, IconButton, submitTo } from "../parts/controls.js";
import { FormDialog } from "../parts/dialog.js";
import { Icon } from "../parts/icon.js";
import { ErrorMessage, Loaded } from "../parts/states.js";
import { useToast } from "../parts/toasts.js";
import { TopBar } from "../parts/top_bar.js";

/** The name in the URL of the page for a new agent. No real agent can have it. */
export const NEW = "~new";

const EXAMPLE_SPEC = { tools: [{ type: "builtin", name: "timers" }], limits: { max_rounds: 24 } };

export function AgentEditor({ name }) {
  if (name !== NEW) return html`<${ExistingAgent} name=${name} />`;
  return html`<${TopBar} title="New agent" />
    <div class="page slim"><${SpecForm} spec=${EXAMPLE_SPEC} /></div>`;
}

function ExistingAgent({ name }) {
  const versions = useList(path`/agents/${name}/versions`, { order: "desc", limit: 200 });
  const [chosen, setChosen] = useState(null);
  const [deleting, setDeleting] = useState(false);
  const remove = (api) => api.delete(path`/agents/${name}`).then(() => navigate("agents"));
  const [run, busy] = useAction();
  const paused = versions.data?.[0].paused;
  const toggle = () => run((api) => api.post(path`/agents/${name}/${paused ? "unpause" : "pause"}`));
  function form(found) {
    const shown = found.find(({ version }) => version === chosen) ?? found[0];
    return html`
      <${SpecForm} key=${shown.version} name=${name} spec=${shown.spec} onSaved=${() => setChosen(null)}>
        <${Field}
          label="Version"
          as="select"
          value=${shown.version}
          onChange=${(event) => setChosen(Number(event.target.value))}
        >
          ${found.map(({ version, created_at }) => html`<option value=${version}>${version} · ${new Date(created_at).toLocaleString()}</option>`)}
        <//>
      <//>
    `;
  }
  return html`
    <${TopBar} title=${name}>
      ${versions.data && html`<${Button} busy=${busy} onClick=${toggle}>${paused ? "Unpause" : "Pause"}<//>`}
      <a class="button" href=${link("new", name)}><${Icon} name="chat" />Chat</a>
      <${IconButton} icon="trash" label="Delete the agent" onClick=${() => setDeleting(true)} />
    <//>
    <div class="page slim"><${Loaded} resource=${versions}>${form}<//></div>
    ${
      deleting &&
      html`<${FormDialog}
        title="Delete ${name}?"
        action="Delete"
        kind="danger"
        onSubmit=${remove}
        onClose=${() => setDeleting(false)}
      >
        <p>
          Its secrets are dropped, its queued sends are aborted, and no new session can name it.
          ${paused ? " It is paused, so it never runs again." : " Its sessions go on, but make no call that needs a secret."}
        </p>
      <//>`
    }
  `;
}

function SpecForm({ name, spec: { model, instructions, ...rest }, onSaved, children }) {
  const [run, busy, error] = useAction({ inline: true });
  const toast = useToast();

  const save = (fields) =>
    run(async (api) => {
      const spec = {
        model: fields.model.trim() || null,
        instructions: fields.instructions || null,
        ...parseJsonObject(fields.rest, "The rest of the spec"),
      };
      const target = name ?? (await requireFreeName(api, fields.name.trim()));
      const stored = await api.put(path`/agents/${target}`, spec);
      toast(`${target} is at version ${stored.version}.`);
      if (name) onSaved();
      else navigate("agents", target);
    });

  return html`
    <form class="stack" onSubmit=${submitTo(save)}>
      <div class="pair">
        ${children ?? html`<${Field} label="Name" name="name" required pattern="\\s*[A-Za-z0-9_\\-]{1,64}\\s*" hint="Letters, digits, _ and -." />`}
        <${Field}
          label="Model"
          name="model"
          defaultValue=${model ?? ""}
          placeholder="The service's default"
          autocomplete="off"
        />
      </div>
      <${Field} label="Instructions" as="textarea" name="instructions" rows="6" defaultValue=${instructions ?? ""} />
      <${Field}
        label="Tools, limits and context"
        as="textarea"
        class="code"
        name="rest"
        rows="16"
        spellcheck=${false}
        defaultValue=${JSON.stringify(rest, null, 2)}
        hint="The rest of the spec, as JSON. A masked secret keeps its value."
      />
      <${ErrorMessage} error=${error} />
      <div class="actions">
        <${Button} type="submit" kind="primary" busy=${busy}>Save<//>
        <span class="hint">A change makes a new version. Running sends keep theirs.</span>
      </div>
    </form>
  `;
}

/** Return the name, or throw if an agent has it already, since a PUT would replace that agent. */
async function requireFreeName(api, name) {
  const { data } = await api.list("/agents");
  if (data.some((agent) => agent.name === name)) throw new Error(`There is an agent named ${name} already.`);
  return name;
}
