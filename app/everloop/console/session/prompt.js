// A dialog that shows the prompt of one round, as blocks or as the raw request.
import { count, humanize, number } from "../lib/format.js";
import { formatJson } from "../lib/json.js";
import { useList, useResource } from "../lib/resource.js";
import { html, useState } from "../lib/ui.js";
import { RadioGroup } from "../parts/controls.js";
import { Dialog } from "../parts/dialog.js";
import { Icon } from "../parts/icon.js";
import { Bar, Loaded } from "../parts/states.js";

const SOURCES = new Map([
  ["tools", "Tools"],
  ["instructions", "Instructions"],
  ["fold", "Summary of older sends"],
  ["projections", "Earlier sends, shortened"],
  ["verbatim", "Whole send"],
  ["current", "This send"],
  ["folded_rounds", "Earlier rounds, shortened"],
]);

/** If `round.round` is not given, the dialog opens at the send's last round. */
export function PromptDialog({ route, round, onClose }) {
  const base = `${route}/sends/${round.send_index}/rounds`;
  const rounds = useList(base, { limit: 10_000 });
  const [chosen, setChosen] = useState(round.round);
  const [view, setView] = useState("blocks");
  function body(found) {
    const shown = chosen ?? found.at(-1).round;
    return html`
      <div class="actions spread">
        <select aria-label="Round" value=${shown} onChange=${(event) => setChosen(Number(event.target.value))}>
          ${found.map((one) => html`<option value=${one.round}>Round ${one.round} of ${found.at(-1).round}</option>`)}
        </select>
        <${RadioGroup}
          label="View"
          options=${{ blocks: "Blocks", request: "Request" }}
          value=${view}
          onChange=${setView}
        />
      </div>
      <${RoundPrompt} key=${shown} route="${base}/${shown}/prompt" view=${view} />
    `;
  }
  return html`
    <${Dialog} kind="wide" title="Prompt of send ${round.send_index}" onClose=${onClose}>
      <${Loaded} resource=${rounds} empty=${html`<p class="hint">No model answered this send.</p>`}>${body}<//>
    <//>
  `;
}

function RoundPrompt({ route, view }) {
  const prompt = useResource((api) => api.get(route), [route], { onlyInputs: true });
  function body({ request, exact, blocks, first_changed_block, model, usage }) {
    const total = blocks.reduce((tokens, block) => tokens + block.tokens, 0);
    return html`
      <p class="meta">
        <span class="tag ${exact ? "good" : "wait"}"
          >${exact ? "Exactly as sent" : "Rebuilt, and not exactly as sent"}</span
        >
        <span>${model}</span><span>${count(usage.input_tokens, "token")}</span
        ><span>${number(usage.cached_tokens)} cached</span>
      </p>
      ${
        view === "request"
          ? html`<pre tabindex="0" aria-label="Request" class="tall">${JSON.stringify(request, null, 2)}</pre>`
          : html`<ol class="blocks" aria-label="Blocks">
                ${blocks.map((block, n) => html`<${Block} block=${block} total=${total} isFirstChanged=${n === first_changed_block} />`)}
              </ol>
              <p class="hint">
                Each block's tokens are an estimate. A provider's cache can serve what comes before the first change.
              </p>`
      }
    `;
  }
  return html`<${Loaded} resource=${prompt}>${body}<//>`;
}

const Block = ({ block, total, isFirstChanged }) => html`
  <li>
    <details>
      <summary>
        <${Icon} name="chevron" />
        <span class="line">
          ${SOURCES.get(block.source) ?? humanize(block.source)}${block.send_index && ` #${block.send_index}`}
          ${isFirstChanged && html`<span class="tag wait" title="Against the round before">first change</span>`}
        </span>
        <${Bar} share=${block.tokens / total} /><span class="amount">${number(block.tokens)}</span>
      </summary>
      <pre tabindex="0">${block.source === "tools" ? formatJson(block.text) : block.text}</pre>
    </details>
  </li>
`;
