// Shows the input that a send has accepted, and that the model has not seen yet.
import { useAction } from "../lib/action.js";
import { path } from "../lib/api.js";
import { html } from "../lib/ui.js";
import { IconButton } from "../parts/controls.js";
import { Input } from "./messages.js";

export const STOP_REASON = "stopped from the console";

export function Unheard({ send }) {
  const [run, busy] = useAction({ isSafeToRepeat: true });
  const route = path`/sessions/${send.session_id}/sends/${send.index}`;
  const isQueued = send.status === "queued";
  const withdraw = (api) =>
    isQueued ? api.post(`${route}/abort`, { reason: "taken off the queue" }) : api.delete(`${route}/inbox`);
  const source = isQueued ? send.source : "user";
  return html`
    <div class="unheard">
      ${send.inbox.map(({ content }) => html`<${Input} sessionId=${send.session_id} message=${{ content, source }} />`)}
      <span class="meta">
        ${send.ended_at ? "Not sent, since you stopped" : isQueued ? "Queued" : "Joins at the next round"}
        ${
          !send.ended_at &&
          html`<${IconButton}
            icon="close"
            label=${isQueued ? "Take it off the queue" : "Withdraw it"}
            busy=${busy}
            onClick=${() => run(withdraw)}
          />`
        }
      </span>
    </div>
  `;
}
