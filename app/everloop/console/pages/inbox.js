// The page that lists the pending calls of every session.
import { announceChange } from "../lib/resource.js";
import { html, useEffect } from "../lib/ui.js";
import { Pending, useCards } from "../parts/pending.js";
import { SessionLink } from "../parts/session_link.js";
import { Empty, Loaded, RelativeTime } from "../parts/states.js";
import { TopBar } from "../parts/top_bar.js";

export function Inbox({ pending }) {
  const cards = useCards(pending.data);
  useEffect(() => void announceChange(), []);
  const empty = html`<${Empty} icon="inbox" title="Nothing waits for you"
    >Approvals and questions from every session arrive here.<//
  >`;
  const draw = (card) => html`
    <${Pending} key=${card.key} sessionId=${card.call.session_id} card=${card}>
      <${SessionLink} id=${card.call.session_id} /><${RelativeTime} time=${card.call.created_at} />
    <//>
  `;
  return html`
    <${TopBar} title="Inbox" />
    <div class="page slim">
      <${Loaded} resource=${{ ...pending, data: pending.data && cards }} empty=${empty}>${() => cards.map(draw)}<//>
    </div>
  `;
}
