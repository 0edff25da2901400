// The inspector's panel that lists a session's sub-agents, tasks and workflow runs.
import { compact } from "../lib/format.js";
import { useList } from "../lib/resource.js";
import { html } from "../lib/ui.js";
import { linkTo } from "../parts/session_link.js";
import { Empty, Loaded, RelativeTime, Status, statusOfTask } from "../parts/states.js";

const KINDS = { agent: "sub-agent", workflow: "workflow run", tool: "tool step" };
const POLL_MS = 4000;

export function Children({ route }) {
  const children = useList(`${route}/children`, { order: "desc" }, POLL_MS);
  const tasks = useList(`${route}/tasks`, { order: "desc", limit: 1000 }, POLL_MS).data;
  const empty = html`<${Empty} icon="fork" title="No children"
    >Sub-agents, tasks and workflow runs that this session starts are listed here.<//
  >`;
  return html`
    <h2>Children</h2>
    <${Loaded} resource=${tasks ? children : { error: children.error }} empty=${empty}
      >${(found) =>
        html`<ul class="rows">
          ${found.map((child) => row(child, tasks))}
        </ul>`}<//
    >
  `;
}

function row(child, tasks) {
  const task = tasks.find(({ id }) => id === child.id);
  const { lineage, usage } = child;
  const tokens = usage.input_tokens + usage.output_tokens;
  return html`
    <li key=${child.id}>
      <div>
        <a class="name" href=${linkTo(child)}>${child.title || child.id}</a>
        ${lineage.kind === "agent" && child.preview && html`<p class="clamped">${child.preview}</p>`}
        <span class="meta wraps">
          <span>${KINDS[lineage.kind] ?? lineage.kind}</span
          >${tokens > 0 && html`<span>${compact(tokens)} tokens</span>`}
          <${RelativeTime} time=${child.last_active_at} />
        </span>
      </div>
      <${Status} value=${task ? statusOfTask(task) : (child.last_send?.status ?? child.status)} />
    </li>
  `;
}
