// The inspector's panel that lists and cancels a session's background tasks.
import { useAction } from "../lib/action.js";
import { path } from "../lib/api.js";
import { formatJson } from "../lib/json.js";
import { useList } from "../lib/resource.js";
import { html } from "../lib/ui.js";
import { Button } from "../parts/controls.js";
import { Empty, Loaded, RelativeTime, Status, statusOfTask } from "../parts/states.js";

const POLL_MS = 4000;

export function Tasks({ route }) {
  const tasks = useList(`${route}/tasks`, { order: "desc" }, POLL_MS);
  const empty = html`<${Empty} icon="play" title="No tasks"
    >Work in the background is listed here. Its result wakes the session.<//
  >`;
  return html`
    <h2>Tasks</h2>
    <${Loaded} resource=${tasks} empty=${empty}>
      ${(found) =>
        html`<ul class="rows">
          ${found.map((task) => html`<${Row} key=${task.id} route=${route} task=${task} />`)}
        </ul>`}
    <//>
  `;
}

function Row({ route, task }) {
  const [run, busy] = useAction();
  const cancel = (api) => api.post(route + path`/tasks/${task.id}/abort`);
  return html`
    <li>
      <div>
        <p class="clamped strong">${task.title || task.id}</p>
        ${
          task.result &&
          html`<details class="extra">
            <summary>${task.outcome === "failed" ? "Error" : "Result"}</summary>
            <pre tabindex="0">${formatJson(task.result.text)}</pre>
          </details>`
        }
        <span class="meta wraps"
          ><${Status} value=${statusOfTask(task)} /><span>Send ${task.send_index}</span
          ><${RelativeTime} time=${task.created_at}
        /></span>
      </div>
      ${!task.ended_at && html`<${Button} busy=${busy} onClick=${() => run(cancel)}>Cancel<//>`}
    </li>
  `;
}
