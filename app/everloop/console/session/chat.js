// One session's conversation, with the composer under it.
import { path } from "../lib/api.js";
import { compact, count, dollars } from "../lib/format.js";
import { useList } from "../lib/resource.js";
import { html, useState } from "../lib/ui.js";
import { Composer, toInput } from "../parts/composer.js";
import { ModelPicker, usePickedModel } from "../parts/model_picker.js";
import { SessionLink } from "../parts/session_link.js";
import { useConversation } from "./conversation.js";
import { usePlace } from "./place.js";
import { PromptDialog } from "./prompt.js";
import { Transcript } from "./transcript.js";
import { STOP_REASON } from "./unheard.js";

/** `header(isConnected)` renders what stands above the conversation. Give it a `key` that is new for each session. */
export function Chat({ session, header }) {
  const route = path`/sessions/${session.id}`;
  const conversation = useConversation(session.id);
  const place = usePlace(route, conversation);
  const model = usePickedModel();
  const [round, setRound] = useState(null);
  // Load every send that has a message on the page. The limit is rounded up so that it seldom changes.
  const span = (session.last_send?.index ?? 0) - (conversation.messages?.[0]?.send_index ?? Infinity);
  const limit = 20 * (Math.floor(Math.max(span, 0) / 20) + 1);
  const sends = useList(`${route}/sends`, { order: "desc", include_superseded: true, limit }).data;
  const { usage, lineage } = session;
  const takesInput = !lineage || (lineage.kind === "agent" && !lineage.node);
  // A wake-up that waits makes way for a person's message.
  const isDeferrable = sends?.some(
    ({ status, source }) => status === "waiting" && ["timer", "task", "event"].includes(source),
  );
  const tokens = usage.input_tokens + usage.output_tokens;

  const prepare = async (api, message) => ({
    input: await toInput(api, route, message),
    on_busy: message.onBusy,
    background: true,
    ...model.optionsOf(route),
  });
  async function send(api, body) {
    await api.post(`${route}/sends`, body);
    place.toEnd();
  }

  return html`
    <div class="chat">
      ${header?.(conversation.connected)}
      <${Transcript} ...${{ session, conversation, sends, place, takesInput }} onPrompt=${setRound} />
      <div class="dock">
        ${session.hold && html`<p class="meta wraps" role="status">${session.hold.message}</p>`}
        ${session.parent && html`<p class="meta">A child of <${SessionLink} id=${session.parent} /></p>`}
        ${
          takesInput &&
          html`<${Composer}
            name="${route}/message"
            status=${session.status === "waiting" && isDeferrable ? "deferrable" : session.status}
            prepare=${prepare}
            onSend=${send}
            onStop=${(api) => api.post(`${route}/abort`, { reason: STOP_REASON, queued: true })}
          >
            <${ModelPicker} route=${route} />
            <span class="meta wide-only">
              <span class="name"
                >${session.agent ?? "inline agent"}${session.agent_version && `@${session.agent_version}`}</span
              >
              <span title=${count(tokens, "token")}>${compact(tokens)} tokens</span>
              ${usage.cost > 0 && html`<span>${dollars(usage.cost)}</span>`}
            </span>
          <//>`
        }
      </div>
    </div>
    ${round && html`<${PromptDialog} route=${route} round=${round} onClose=${() => setRound(null)} />`}
  `;
}
