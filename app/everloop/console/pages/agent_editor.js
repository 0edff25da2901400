// The page on which an agent is made, changed and tried.
import { faultProps } from "../agents/faults.js";
import { toForm } from "../agents/spec.js";
import { SpecForm } from "../agents/spec_form.js";
import { NAME, NAME_HINT } from "../agents/tool_fields.js";
import { Trial } from "../agents/trial.js";
import { VersionChanges, VersionChoice } from "../agents/versions.js";
import { useAction } from "../lib/action.js";
import { path } from "../lib/api.js";
import { useChoice, useDraft, useDrafts } from "../lib/drafts.js";
import { useList, useResource } from "../lib/resource.js";
import { navigate } from "../lib/route.js";
import { html, useMemo, useState } from "../lib/ui.js";
import { Button, Field, IconButton } from "../parts/controls.js";
import { FormDialog } from "../parts/dialog.js";
import { ErrorMessage, Loaded } from "../parts/states.js";
import { TopBar } from "../parts/top_bar.js";

/** The name in the URL of the page for a new agent. No real agent can have it. */
export const NEW = "~new";

const Waiting = ({ title, error }) => html`
  <${TopBar} title=${title} />
  <div class="page slim"><${Loaded} resource=${{ error }} /></div>
`;

export function AgentEditor({ name }) {
  const { data: defaults, error } = useResource((api) => api.get("/catalog/defaults"), [], { onlyInputs: true });
  if (!defaults) return html`<${Waiting} title=${name === NEW ? "New agent" : name} error=${error} />`;
  return html`<${name === NEW ? NewAgent : StoredAgent} name=${name} defaults=${defaults} />`;
}

function NewAgent({ defaults }) {
  const draft = useDraft(`/agents/${NEW}/spec`, { name: "", ...toForm(defaults, defaults) });
  const nameField = (faults) =>
    html`<${Field}
      placeholder="support"
      ...${NAME}
      ...${draft.field("name")}
      ...${faultProps(faults, "name", NAME_HINT)}
    />`;
  return html`
    <${TopBar} title="New agent" />
    <div class="editor">
      <${SpecForm}
        ...${{ draft, defaults }}
        versions=${[]}
        action="Save"
        lead=${nameField}
        onSaved=${({ name }) => navigate("agents", name)}
      />
    </div>
  `;
}

function StoredAgent({ name, defaults }) {
  const { data, error, more } = useList(path`/agents/${name}/versions`, { order: "desc" });
  // The version that was just saved is shown at once, so that the next edit does not start from the one before it.
  const [saved, setSaved] = useState(null);
  if (!data) return html`<${Waiting} title=${name} error=${error} />`;
  const isAhead = saved && new Date(saved.created_at) > new Date(data[0].created_at);
  const versions = isAhead ? [saved, ...data] : data;
  return html`<${Versions} ...${{ name, defaults, versions, error, more }} onSaved=${setSaved} />`;
}

function Versions({ name, defaults, versions, error, more, onSaved }) {
  const [route, drafts, [current]] = [path`/agents/${name}`, useDrafts(), versions];
  const [chosen, setChosen] = useChoice(`${route}/version`, null);
  const [isChatting, setIsChatting] = useChoice(`${route}/chatting`, false);
  const [isDeleting, setIsDeleting] = useState(false);
  const [run, busy] = useAction();

  const shown = versions.find(({ version }) => version === chosen) ?? current;
  // The draft of the current version has no number in its name, so it stays on the screen when someone saves another.
  const draftName = (one) => `${route}/spec/${one === current ? "current" : one.version}`;
  const stored = useMemo(() => toForm(shown.spec, defaults), [shown]);
  const draft = useDraft(draftName(shown), { name, etag: current.etag, ...stored });
  const trial = useMemo(
    () => html`<${Trial} agent=${shown} hasChanges=${draft.isChanged} />`,
    [shown, draft.isChanged],
  );

  const versionChoice = () => html`
    <${VersionChoice}
      ...${{ versions, shown }}
      hasDraft=${(one) => drafts.get(draftName(one)).value}
      onChoose=${(version) => setChosen(version === current.version ? null : version)}
      onMore=${more}
    />
  `;
  function showSaved(agent) {
    onSaved(agent);
    setChosen(null);
  }
  const togglePause = () => run((api) => api.post(`${route}/${current.paused ? "unpause" : "pause"}`));
  return html`
    <${TopBar} title=${name}>
      <${Button} busy=${busy} onClick=${togglePause}>${current.paused ? "Unpause" : "Pause"}<//>
      <${Button} icon="chat" aria-expanded=${isChatting} onClick=${() => setIsChatting(!isChatting)}>Chat<//>
      <${IconButton} icon="trash" label="Delete the agent" onClick=${() => setIsDeleting(true)} />
    <//>
    <div class="editor ${isChatting ? "chatting" : ""}">
      <${SpecForm}
        ...${{ draft, defaults, versions }}
        action=${shown === current || draft.isChanged ? "Save" : "Restore"}
        lead=${versionChoice}
        onSaved=${showSaved}
      >
        <${ErrorMessage} error=${error} />
        <${VersionChanges} ...${{ versions, shown }} />
      <//>
      ${isChatting && trial}
    </div>
    ${isDeleting && html`<${Delete} agent=${current} route=${route} onClose=${() => setIsDeleting(false)} />`}
  `;
}

function Delete({ agent: { name, paused, etag }, route, onClose }) {
  const drafts = useDrafts();
  async function remove(api) {
    await api.delete(route, { "If-Match": etag });
    drafts.discardUnder(route);
    navigate("agents");
  }
  return html`
    <${FormDialog} title="Delete ${name}?" action="Delete" kind="danger" onSubmit=${remove} onClose=${onClose}>
      <p>
        Its secrets are dropped, its queued sends are aborted, and no new session can name it.
        ${paused ? " It is paused, so it never runs again." : " Its sessions go on, but make no call that needs a secret."}
      </p>
    <//>
  `;
}
