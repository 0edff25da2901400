// Shows the conversation, send by send.
import { useAction } from "../lib/action.js";
import { path } from "../lib/api.js";
import { humanize } from "../lib/format.js";
import { useList, useResource } from "../lib/resource.js";
import { link } from "../lib/route.js";
import { html, useMemo } from "../lib/ui.js";
import { Button } from "../parts/controls.js";
import { Icon } from "../parts/icon.js";
import { Pending, useCards } from "../parts/pending.js";
import { wasTried } from "../parts/resume.js";
import { Empty, ErrorMessage } from "../parts/states.js";
import { Reply } from "./messages.js";
import { Parked } from "./parked.js";
import { withSilentRuns } from "./silent_run.js";
import { Turn } from "./turn.js";
import { STOP_REASON, Unheard } from "./unheard.js";

const POLL_MS = 10_000;
const NONE = [];

/** Return true if queued sends wait for a paused agent. The session's status says `running`, so load the agent. */
function useIsQueuePaused({ agent, queued }) {
  const name = queued > 0 && agent;
  const load = async (api) => name && (await api.get(path`/agents/${name}`)).paused;
  return Boolean(useResource(load, [name], { pollMs: POLL_MS }).data && name);
}

/** Return the background tasks of the calls on the page. Each task knows how its call really ended. */
function useTasks(route, messages) {
  const hasTasks = Boolean(messages?.some((message) => message.outcome === "waiting"));
  const load = async (api) =>
    hasTasks ? (await api.list(`${route}/tasks`, { order: "desc", limit: 1000 })).data : NONE;
  return useResource(load, [route, hasTasks], { pollMs: hasTasks ? POLL_MS : undefined }).data;
}

/** Group the cards by the `seq` of the message that they follow. A card whose message is not shown has the key null. */
function placeCards(cards, shown) {
  const callers = new Map(shown.flatMap(({ seq, tool_calls }) => tool_calls.map(({ id }) => [id, seq])));
  const seqs = new Set(shown.map(({ seq }) => seq));
  return Map.groupBy(cards, ({ place, call }) => {
    // The session may list a call before its message has come through the stream.
    const seq = Math.max(place ?? 0, callers.get(call.tool_call_id) ?? 0);
    return seqs.has(seq) ? seq : null;
  });
}

export function Transcript({ session, conversation, sends = NONE, place, takesInput, onPrompt }) {
  const { messages, draft, progress, retry, earlier, error } = conversation;
  const route = path`/sessions/${session.id}`;
  const [run, busy] = useAction();
  const isPaused = useIsQueuePaused(session);
  const folds = useList(`${route}/folds`, { order: "desc", limit: 10 }).data ?? NONE;
  const tasks = useTasks(route, messages);
  const cards = useCards(messages && session.pending, messages?.at(-1)?.seq);

  // A text delta changes none of this memo's inputs, so it redraws only the draft.
  const [turns, unplaced] = useMemo(() => {
    const byIndex = new Map(sends.map((send) => [send.index, send]));
    const shown = (messages ?? []).filter((message) => !byIndex.get(message.send_index)?.superseded);
    const logs = Map.groupBy(shown, (message) => message.send_index);
    const placed = placeCards(cards, shown);
    const draw = (card) => html`<${Pending} key=${card.key} sessionId=${session.id} card=${card} />`;
    const tried = sends.filter(wasTried);
    // A user's failed send can still be resumed after timers and tasks have run.
    const resumable = [tried[0]?.index, tried.find((send) => send.source === "user")?.index];
    // A send can fail before its input is in the log.
    if (tried[0]?.status === "failed" && !logs.has(tried[0].index)) logs.set(tried[0].index, []);
    const drawn = withSilentRuns(
      logs.keys(),
      byIndex,
      (index) => html`
        <${Turn}
          key=${index}
          ...${{ index, session, tasks, progress, takesInput, onPrompt }}
          log=${logs.get(index)}
          send=${byIndex.get(index)}
          isLast=${resumable.includes(index)}
          fold=${folds.find((fold) => fold.through_send === index && !fold.discarded)}
          cardsAfter=${(message) => placed.get(message.seq)?.map(draw) ?? []}
        />
      `,
    );
    const stillAsked = placed.get(null)?.filter((card) => !card.isGone);
    return [drawn, stillAsked?.map(draw)];
  }, [messages, sends, folds, session, tasks, progress]);

  const isDrafting = Boolean(draft.text || draft.reasoning);
  const parked = sends.find((send) => send.parked);
  // What Stop took off the queue stays in view until the next send starts, so that it can be written again.
  const lastStarted = sends.find((send) => send.started_at)?.index ?? 0;
  const wasDropped = (send) => send.abort_reason === STOP_REASON && send.source === "user" && send.index > lastStarted;
  const withInbox = sends.filter((send) => send.inbox.length && (!send.ended_at || wasDropped(send))).toReversed();
  return html`
    <div class="transcript" role="log" aria-label="Conversation" aria-busy=${isDrafting} tabindex="0" ...${place.props}>
      <div class="column">
        ${earlier && html`<${Button} kind="quiet more" busy=${busy} onClick=${() => run(() => conversation.loadEarlier())}>Show earlier messages<//>`}
        ${messages?.length === 0 && session.status === "idle" && html`<${Empty} icon="chat" title="Nothing has been said">Write the first message below.<//>`}
        ${turns} ${isDrafting && html`<${Reply} ...${draft} isDraft />`}
        ${parked && !isDrafting && html`<${Parked} send=${parked} />`}
        ${retry && !parked && html`<p class="aside"><${Icon} name="clock" />Trying ${retry.model} again: ${humanize(retry.reason)}</p>`}
        ${session.status === "running" && !draft.text && !isPaused && !parked && html`<p class="working" aria-label="Working" role="img"><i /><i /><i /></p>`}
        ${unplaced} ${withInbox.map((send) => html`<${Unheard} key="unheard ${send.index}" send=${send} />`)}
        ${
          isPaused &&
          html`<p class="aside">
            <${Icon} name="clock" /><span
              >The queue waits: <a href=${link("agents", session.agent)}>${session.agent}</a> is paused.</span
            >
          </p>`
        }
        <${ErrorMessage} error=${error} />
      </div>
    </div>
    ${
      !place.isAtEnd &&
      html`<div class="jumps">
        <div>
          <${Button} icon="send" busy=${busy} onClick=${() => run(place.toStart)}>To the start<//>
          <${Button} icon="down" onClick=${place.toEnd}>To the end<//>
        </div>
      </div>`
    }
  `;
}
