// The page that shows tokens and cost for a period, in total and by group.
import { compact, count, dollars, number } from "../lib/format.js";
import { useHasTenants, useList } from "../lib/resource.js";
import { link } from "../lib/route.js";
import { html, useMemo, useState } from "../lib/ui.js";
import { Budget } from "../parts/budget.js";
import { Field, RadioGroup } from "../parts/controls.js";
import { Bar, Empty, Figure, Loaded } from "../parts/states.js";
import { TopBar } from "../parts/top_bar.js";

const PERIODS = { day: "24 hours", week: "7 days", month: "30 days", all: "All time" };
const DAYS = { day: 1, week: 7, month: 30 };
const GROUPS = { agent: "Agent", model: "Model", day: "Day (UTC)", user: "User", session: "Session", source: "Source" };
const ADMIN_GROUPS = { ...GROUPS, tenant: "Tenant" };
const NO_KEY = { agent: "(inline or unknown)", user: "(none or erased)", session: "(erased or unknown)" };

const tokens = (row) => row.input_tokens + row.output_tokens;
const costOf = ({ cost, unpriced_calls }) => (cost !== null && unpriced_calls ? "≥ " : "") + dollars(cost);

export function Usage() {
  const [period, setPeriod] = useState("week");
  const [group, setGroup] = useState("agent");
  const since = useMemo(() => DAYS[period] && new Date(Date.now() - DAYS[period] * 86_400_000).toISOString(), [period]);
  const [user, setUser] = useState("");
  const totals = useList("/usage", { since, user });
  const total = totals.error ? null : totals.data?.[0];
  const hasTenants = useHasTenants();
  return html`
    <${TopBar} title="Usage" />
    <div class="page">
      <div class="actions">
        <${RadioGroup} label="Period" options=${PERIODS} value=${period} onChange=${setPeriod} />
      </div>
      <div class="actions">
        <${Field} label="Only this user" type="search" onChange=${(event) => setUser(event.target.value)} />
      </div>
      ${user && html`<${Budget} key=${user} user=${user} />`} ${total && html`<${Totals} total=${total} />`}
      <div class="actions">
        <${RadioGroup}
          label="Group by"
          options=${hasTenants ? ADMIN_GROUPS : GROUPS}
          value=${group}
          onChange=${setGroup}
        />
      </div>
      <${Breakdown} key=${group} group=${group} since=${since} user=${user} />
      ${total?.estimated && html`<p class="hint">Some counts are estimates, for calls whose provider gave none.</p>`}
      ${total?.unpriced_calls > 0 && html`<p class="hint">The cost leaves out ${count(total.unpriced_calls, "call")} to a model that has no price.</p>`}
    </div>
  `;
}

const Totals = ({ total }) => html`
  <dl class="figures">
    <${Figure} label="Cost">${costOf(total)}<//>
    <${Figure} label="Model calls">${number(total.calls)}<//>
    <${Figure} label="Input tokens">${compact(total.input_tokens)}<//>
    <${Figure} label="Of which cached">${Math.round((100 * total.cached_tokens) / total.input_tokens) || 0}%<//>
    <${Figure} label="Output tokens">${compact(total.output_tokens)}<//>
  </dl>
`;

function Breakdown({ group, since, user }) {
  const groups = useList("/usage", { since, user, group_by: group, limit: group === "day" ? 1000 : 50 });
  const rows = group === "day" ? groups.data?.toSorted((a, b) => b.key.localeCompare(a.key)) : groups.data;
  const maxTokens = Math.max(...(rows ?? []).map(tokens));
  const row = (used) => html`
    <tr key=${used.key}>
      <th scope="row">
        ${
          group === "session" && used.key
            ? html`<a href=${link("sessions", used.key)}>${used.key}</a>`
            : (used.key ?? NO_KEY[group] ?? "(unknown)")
        }
      </th>
      <td class="share"><${Bar} share=${tokens(used) / maxTokens} /></td>
      <td>${number(used.calls)}</td>
      <td>${number(used.input_tokens)}</td>
      <td>${number(used.output_tokens)}</td>
      <td>${costOf(used)}</td>
    </tr>
  `;
  const empty = html`<${Empty} icon="chart" title="Nothing was spent"
    >Every model call is counted here, even after its session is deleted.<//
  >`;
  return html`
    <${Loaded} resource=${{ ...groups, data: groups.error ? undefined : rows }} empty=${empty}>
      ${() =>
        html`<div class="table" tabindex="0" role="group" aria-label="Usage by group">
          <table>
            <thead>
              <tr>
                <th>${ADMIN_GROUPS[group]}</th>
                <th class="share">Tokens</th>
                <th>Calls</th>
                <th>Input</th>
                <th>Output</th>
                <th>Cost</th>
              </tr>
            </thead>
            <tbody>
              ${rows.map(row)}
            </tbody>
          </table>
        </div>`}
    <//>
  `;
}
