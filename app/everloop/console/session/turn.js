// Shows one send: its messages, how it ended, and its action buttons.
import { useAction } from "../lib/action.js";
import { path } from "../lib/api.js";
import { compact, dollars } from "../lib/format.js";
import { navigate } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { IconButton } from "../parts/controls.js";
import { ReplyFiles } from "../parts/files.js";
import { Icon } from "../parts/icon.js";
import { RelativeTime } from "../parts/states.js";
import { useToast } from "../parts/toasts.js";
import { Ending } from "./ending.js";
import { Input, Reply } from "./messages.js";
import { Redo } from "./redo.js";
import { ToolCall } from "./tool_call.js";

const MAX_TITLE_CHARS = 1000;

/** `cardsAfter(message)` returns the cards of the calls that began to wait when that message was the last. */
export function Turn({ index, session, log, send, tasks, progress, isLast, takesInput, fold, cardsAfter, onPrompt }) {
  const results = new Map(log.map((message) => [message.tool_call_id, message]));
  const callIds = new Set(log.flatMap((message) => message.tool_calls.map((call) => call.id)));
  const undelivered = send?.ended_at && !log.length ? send.inbox : [];
  // A send that has failed or is waiting has files that no reply carries yet.
  const carried = new Set(log.flatMap((message) => message.files.map((file) => file.id)));
  const otherFiles = send?.files.filter((file) => !carried.has(file.id));
  const canRedo = takesInput && send?.source === "user" && log[0]?.role === "user";

  const toolCall = (id, call) => html`
    <${ToolCall}
      key=${id}
      ...${{ session, send, call }}
      result=${results.get(id)}
      task=${tasks?.find((task) => task.tool_call_id === id)}
      progress=${progress[id]}
    />
  `;

  function show(message) {
    if (message.role === "user")
      return html`<${Input} key=${message.seq} sessionId=${session.id} message=${message} />`;
    // A result is shown with its call, unless the call is on a page that is not loaded.
    if (message.role === "tool") return !callIds.has(message.tool_call_id) && toolCall(message.tool_call_id);
    return html`
      <${Reply} key=${message.seq} text=${message.text} reasoning=${message.reasoning}>
        ${message.tool_calls.map((call) => toolCall(call.id, call))}<${ReplyFiles} files=${message.files} />
      <//>
    `;
  }

  return html`
    <article class="turn" data-send=${index}>
      ${log.flatMap((message) => [show(message), ...cardsAfter(message)])}
      ${undelivered.map(({ content }) => html`<${Input} sessionId=${session.id} message=${{ content, source: send.source }} />`)}
      <${ReplyFiles} files=${otherFiles} />
      ${send?.warnings.map((warning) => html`<p class="aside"><${Icon} name="alert" />${warning.message}</p>`)}
      ${send?.ended_at && html`<${Ending} send=${send} isLast=${isLast} />`}
      ${
        send?.ended_at &&
        html`<${Footer} session=${session} send=${send} onPrompt=${onPrompt}>
          ${canRedo && html`<${Redo} session=${session} send=${send} log=${log} />`}
        <//>`
      }
    </article>
    ${
      fold &&
      html`<details class="fold">
        <summary><${Icon} name="fold" />The model sees a summary of the above</summary>
        <pre>${fold.text}</pre>
      </details>`
    }
  `;
}

function Footer({ session, send, onPrompt, children }) {
  const [run] = useAction();
  const toast = useToast();
  const tokens = send.usage.input_tokens + send.usage.output_tokens;
  async function fork(api) {
    const forked = await api.post(path`/sessions/${send.session_id}/fork`, { send_index: send.index });
    const title = [...`Fork of ${session.title || session.id}`].slice(0, MAX_TITLE_CHARS).join("");
    await api.patch(path`/sessions/${forked.id}`, { title });
    navigate("sessions", forked.id);
    const warnings = forked.warnings.map((warning) => warning.message);
    toast(["You are in the fork. The original is unchanged.", ...warnings].join(" "));
  }
  const copy = () => navigator.clipboard.writeText(send.output_text).then(() => toast("Copied."));
  return html`
    <footer>
      ${navigator.clipboard && send.output_text && html`<${IconButton} icon="copy" label="Copy the reply" onClick=${() => run(copy)} />`}
      ${children}
      <${IconButton} icon="fork" label="Fork from here" onClick=${() => run(fork)} />
      <${IconButton} icon="layers" label="Show the prompt" onClick=${() => onPrompt({ send_index: send.index })} />
      <span class="meta">
        <span>#${send.index}</span>${tokens > 0 && html`<span>${compact(tokens)} tokens</span>`}
        ${send.usage.cost > 0 && html`<span>${dollars(send.usage.cost)}</span>`}<${RelativeTime}
          time=${send.ended_at}
        />
      </span>
    </footer>
  `;
}
