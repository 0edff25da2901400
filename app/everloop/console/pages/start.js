// The page that starts a new session.
import { useAction } from "../lib/action.js";
import { useChoice } from "../lib/drafts.js";
import { useList } from "../lib/resource.js";
import { navigate } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { Icon } from "../parts/icon.js";
import { ErrorMessage } from "../parts/states.js";
import { TopBar } from "../parts/top_bar.js";
import { NewChat, prepareFirstSend, sendFirst } from "../session/new_chat.js";

const TOUR = [
  ["tool", "What time is it?", "A tool call"],
  ["check", "Refund me", "An approval"],
  ["clock", "Remind me", "A timer that wakes the session"],
  ["play", "Count slowly", "Reload in the middle of a reply"],
];

/** `id` is the name of the agent that is selected at first. */
export function Start({ id = "default" }) {
  const agents = useList("/agents", { limit: 1000 });
  const [agent, setAgent] = useChoice(`/new/${id}/agent`, id);
  const [run] = useAction();
  const names = [...new Set(["default", id, agent, ...(agents.data ?? []).map(({ name }) => name)])];
  const spec = agents.data?.find(({ name }) => name === agent)?.spec;
  const isDemo = spec?.tools.some((tool) => tool.type === "builtin" && tool.name === "demo");

  const open = (sessionId) => navigate("sessions", sessionId);
  async function tour(api, text) {
    const request = await prepareFirstSend(api, agent, { text, files: [] });
    await sendFirst(api, request);
    open(request.id);
  }

  return html`
    <${TopBar} title="New session" />
    <div class="start">
      <img src="console/icon.svg" alt="" width="44" height="44" />
      <h2>Start a conversation</h2>
      <p>It goes on if you close this tab, and it will be here when you come back.</p>
      <${NewChat} name="/new/${id}/message" agent=${agent} onStarted=${open}>
        <label class="picker">
          <${Icon} name="agent" />
          <select aria-label="Agent" value=${agent} onChange=${(event) => setAgent(event.target.value)}>
            ${names.map((name) => html`<option key=${name}>${name}</option>`)}
          </select>
        </label>
      <//>
      <${ErrorMessage} error=${agents.error} />
      ${
        isDemo &&
        html`<div class="tour">
          ${TOUR.map(
            ([icon, input, shows]) => html`
              <button type="button" onClick=${() => run((api) => tour(api, input))}>
                <${Icon} name=${icon} /><span><strong>${input}</strong><small>${shows}</small></span>
              </button>
            `,
          )}
        </div>`
      }
    </div>
  `;
}
