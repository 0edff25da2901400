// The chat beside the editor. Each version has a session of its own, which is pinned to it.
import { path } from "../lib/api.js";
import { useChoice } from "../lib/drafts.js";
import { useResource } from "../lib/resource.js";
import { link } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { IconButton } from "../parts/controls.js";
import { Empty, Loaded } from "../parts/states.js";
import { Chat } from "../session/chat.js";
import { NewChat } from "../session/new_chat.js";

const POLL_MS = 10_000;

/** `agent` is the stored version that answers. `hasChanges` says that the form differs from it. */
export function Trial({ agent: { name, version, etag }, hasChanges }) {
  const route = path`/agents/${name}/chat`;
  const [id, setId] = useChoice(`${route}/${etag}`, null);
  const start = html`
    <div class="chat">
      <${Empty} icon="chat" title="Try it out">This is a real session, so its tools really run.<//>
      <div class="dock"><${NewChat} name="${route}/message" agent="${name}@${version}" onStarted=${setId} /></div>
    </div>
  `;
  return html`
    <aside class="trial" aria-label="Chat">
      <header>
        <h2>Version ${version} answers</h2>
        ${
          id &&
          html`<a class="button quiet" href=${link("sessions", id)}>Open the session</a>
            <${IconButton} icon="plus" label="Start a new chat" onClick=${() => setId(null)} />`
        }
      </header>
      ${hasChanges && html`<p class="trial-note" role="status">Save to try your changes.</p>`}
      ${id ? html`<${TrialSession} key=${id} id=${id} ifDeleted=${start} />` : start}
    </aside>
  `;
}

function TrialSession({ id, ifDeleted }) {
  const session = useResource((api) => api.get(path`/sessions/${id}`), [id], { pollMs: POLL_MS });
  if (session.error?.status === 404) return ifDeleted;
  if (!session.data) return html`<${Loaded} resource=${session} />`;
  const header = (isConnected) => !isConnected && html`<p class="trial-note" role="status">Reconnecting…</p>`;
  return html`<${Chat} key=${session.data.created_at} session=${session.data} header=${header} />`;
}
