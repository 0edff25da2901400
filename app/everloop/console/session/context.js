// The inspector's panel that shows a session's prompt sizes, remembered approvals and details.
import { useAction } from "../lib/action.js";
import { compact, count, dollars, number } from "../lib/format.js";
import { useResource } from "../lib/resource.js";
import { link } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { Button } from "../parts/controls.js";
import { Empty, Facts, Figure, Loaded, RelativeTime } from "../parts/states.js";
import { Chart } from "./chart.js";

const sum = (rounds, field) => rounds.reduce((total, round) => total + round[field], 0);

export function Context({ session, route, onPrompt }) {
  // This route reads the whole log, so it is not reloaded on every change, but when a round has been added.
  const sizes = useResource(
    async (api) => (await api.list(`${route}/prompt-sizes`)).data,
    [route, session.usage.input_tokens, session.last_send?.ended_at],
    { onlyInputs: true },
  );
  const empty = html`<${Empty} icon="chart" title="No rounds yet"
    >Each model call will be charted here, against what the full history would cost.<//
  >`;
  return html`
    <${Loaded} resource=${sizes} empty=${empty}
      >${(rounds) => html`<${Rounds} rounds=${rounds} onPrompt=${onPrompt} />`}<//
    >
    ${session.remembered_approvals.length > 0 && html`<${RememberedApprovals} names=${session.remembered_approvals} route=${route} />`}
    <${SessionDetails} session=${session} />
  `;
}

function Rounds({ rounds, onPrompt }) {
  const [sent, full] = [sum(rounds, "input_tokens"), sum(rounds, "full_history_tokens")];
  const saved = Math.round(100 * (1 - sent / full)) || 0;
  return html`
    <section>
      <h2>Prompt tokens over ${count(rounds.length, "round")}</h2>
      <dl class="figures bare">
        <${Figure} label="Sent">${compact(sent)}<//>
        <${Figure} label="Full history">${compact(full)}<//>
        <${Figure} label=${saved < 0 ? "Added" : "Saved"}
          ><span class=${saved > 0 ? "gain" : ""}>${Math.abs(saved)}%</span><//
        >
      </dl>
      <${Chart} rounds=${rounds} onPrompt=${onPrompt} />
    </section>
  `;
}

function RememberedApprovals({ names, route }) {
  const [run, busy] = useAction({ isSafeToRepeat: true });
  return html`
    <section>
      <div class="actions spread">
        <h2>Approved without asking</h2>
        <${Button} busy=${busy} onClick=${() => run((api) => api.delete(`${route}/approvals`))}>Ask again<//>
      </div>
      <div class="actions">${names.map((name) => html`<code class="tag">${name}</code>`)}</div>
    </section>
  `;
}

function SessionDetails({ session: { id, agent, agent_version, user, timezone, usage, created_at, metadata } }) {
  const facts = {
    Id: html`<code>${id}</code>`,
    Agent: agent
      ? html`<a href=${link("agents", agent)}>${agent}${agent_version && `@${agent_version}`}</a>`
      : "inline",
    User: user,
    "Time zone": timezone,
    Created: html`<${RelativeTime} time=${created_at} />`,
    Tokens: `${number(usage.input_tokens)} in, ${number(usage.output_tokens)} out`,
    Cost: usage.cost > 0 && dollars(usage.cost),
    Metadata: Object.keys(metadata).length > 0 && html`<code>${JSON.stringify(metadata)}</code>`,
  };
  return html`
    <section>
      <h2>Session</h2>
      <${Facts} facts=${facts} />
    </section>
  `;
}
