// The page for one session: its chat and its inspector.
import { path } from "../lib/api.js";
import { useDraft, useDrafts } from "../lib/drafts.js";
import { useResource } from "../lib/resource.js";
import { link, navigate } from "../lib/route.js";
import { html, useState } from "../lib/ui.js";
import { WorkflowRun } from "../pages/workflow_run.js";
import { Field, IconButton } from "../parts/controls.js";
import { FormDialog } from "../parts/dialog.js";
import { Icon } from "../parts/icon.js";
import { Empty, Loaded, Status, statusOf } from "../parts/states.js";
import { TopBar } from "../parts/top_bar.js";
import { Chat } from "./chat.js";
import { Inspector, useInspector } from "./inspector.js";
import { PromptDialog } from "./prompt.js";

const POLL_MS = 10_000;

export function SessionPage({ id }) {
  const route = path`/sessions/${id}`;
  const found = useResource((api) => api.get(route), [route], { pollMs: POLL_MS });
  if (found.error?.status === 404) {
    return html`
      <${TopBar} title="No such session" />
      <div class="page"><${Empty} icon="search" title="There is no session ${id}">It may have been deleted.<//></div>
    `;
  }
  if (!found.data)
    return html`<${TopBar} title="Session" />
      <div class="page"><${Loaded} resource=${found} /></div>`;
  if (found.data.lineage?.kind === "workflow") return html`<${WorkflowRun} id=${id} />`;
  // A deleted session's id can be used again, for one that has nothing in common with it.
  return html`<${Session} key=${found.data.created_at} session=${found.data} route=${route} />`;
}

function Session({ session, route }) {
  const [inspecting, setInspecting] = useInspector(session.id);
  const [Dialog, setDialog] = useState(null);
  const [round, setRound] = useState(null);
  const reconnecting = html`<span class="status wait" role="status">reconnecting</span>`;
  const header = (isConnected) => html`
    <${TopBar}
      title=${session.title || session.id}
      detail=${isConnected ? html`<${Status} value=${statusOf(session)} />` : reconnecting}
    >
      ${session.project && html`<${ProjectLink} name=${session.project} />`}
      <${IconButton} icon="edit" label="Rename" onClick=${() => setDialog(() => Rename)} />
      <${IconButton} icon="trash" label="Delete the session" onClick=${() => setDialog(() => Delete)} />
      <${IconButton}
        icon="panel"
        label="Inspector"
        aria-expanded=${inspecting}
        onClick=${() => setInspecting(!inspecting)}
      />
    <//>
  `;
  return html`
    <div class="session ${inspecting ? "inspecting" : ""}">
      <${Chat} session=${session} header=${header} />
      ${inspecting && html`<${Inspector} session=${session} route=${route} onPrompt=${setRound} onClose=${() => setInspecting(false)} />`}
    </div>
    ${round && html`<${PromptDialog} route=${route} round=${round} onClose=${() => setRound(null)} />`}
    ${Dialog && html`<${Dialog} session=${session} route=${route} onClose=${() => setDialog(null)} />`}
  `;
}

function ProjectLink({ name }) {
  const label = `Project ${name}`;
  return html`<a class="button quiet square" href=${link("projects", name)} aria-label=${label} title=${label}
    ><${Icon} name="folder"
  /></a>`;
}

function Rename({ session, route, onClose }) {
  const draft = useDraft(`${route}/title`, { title: session.title ?? "" });
  async function rename(api, { title }) {
    if (!title.trim()) throw new Error("A title needs more than spaces.");
    await api.patch(route, { title: title.trim() });
  }
  return html`
    <${FormDialog} title="Rename the session" action="Rename" draft=${draft} onSubmit=${rename} onClose=${onClose}>
      <${Field} label="Title" required maxlength="1000" ...${draft.field("title")} />
    <//>
  `;
}

function Delete({ route, onClose }) {
  const drafts = useDrafts();
  async function remove(api) {
    await api.delete(route);
    drafts.discardUnder(route);
    navigate("");
  }
  return html`
    <${FormDialog} title="Delete this session?" action="Delete" kind="danger" onSubmit=${remove} onClose=${onClose}>
      <p>What it runs is stopped. Its messages, timers, entries and files are removed for good.</p>
    <//>
  `;
}
