// A dialog that shows the prompt of one round, as blocks or as the raw request.
import { count, humanize, number } from "../lib/format.js";
import { formatJson } from "../lib/json.js";
import { useList, useResource } from "../lib/resource.js";
import { html, useState } from "../lib/ui.js";
import { RadioGroup } from "../parts/controls.js";
import { Dialog } from "../parts/dialog.js";
import { Icon } from "../parts/icon.js";
import { Bar, Facts, Loaded } from "../parts/states.js";

const SOURCES = new Map([
  ["tools", "Tools"],
  ["instructions", "Instructions"],
  ["fold", "Summary of older sends"],
  ["projections", "Earlier sends, shortened"],
  ["verbatim", "Whole send"],
  ["current", "This send"],
  ["folded_rounds", "Earlier rounds, shortened"],
]);
const MODES = {
  auto: "Sends are whole at first, shortened when that saves enough, and then summarised.",
  verbatim: "Sends are whole until they outgrow the budget, and then summarised.",
  projected: "Each send is shortened once it ends, and later summarised.",
  slice: "Each send starts from a fresh selection of what the earlier ones left.",
};

/** If `round.round` is not given, the dialog opens at the send's last round. */
export function PromptDialog({ route, round, onClose }) {
  const base = `${route}/sends/${round.send_index}/rounds`;
  const rounds = useList(base, { limit: 10_000, include_unanswered: true });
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
      <${Loaded}
        resource=${rounds}
        empty=${html`<p class="hint">This send has no prompt on record. It was imported as text, or no model was called.</p>`}
        >${body}<//
      >
    <//>
  `;
}

function RoundPrompt({ route, view }) {
  const prompt = useResource((api) => api.get(route), [route], { onlyInputs: true });
  function body({ request, exact, blocks, first_changed_block, model, usage, limits, error }) {
    const total = blocks.reduce((tokens, block) => tokens + block.tokens, 0);
    return html`
      <p class="meta">
        <span class="tag ${exact ? "good" : "wait"}"
          >${exact ? "Exactly as sent" : "Rebuilt, and not exactly as sent"}</span
        >
        ${error && html`<span class="tag bad">${error === "interrupted" ? "Stopped" : `Failed: ${humanize(error)}`}</span>`}
        <span>${model}</span><span>${usage.estimated && "about "}${count(usage.input_tokens, "token")}</span>
        ${!error && html`<span>${number(usage.cached_tokens)} cached</span>`}
      </p>
      ${
        view === "request"
          ? html`<pre tabindex="0" role="group" aria-label="Request" class="tall">
${JSON.stringify(request, null, 2)}</pre>`
          : html`<ol class="blocks" aria-label="Blocks">
                ${blocks.map((block, n) => html`<${Block} block=${block} total=${total} isFirstChanged=${n === first_changed_block} />`)}
              </ol>
              <p class="hint">
                Each block's tokens are an estimate. A provider's cache can serve what comes before the first change.
              </p>
              <${Limits} limits=${limits} blocks=${blocks} />`
      }
    `;
  }
  return html`<${Loaded} resource=${prompt}>${body}<//>`;
}

/** Say why the prompt is not the whole conversation, and which settings decide that. */
function Limits({ limits, blocks }) {
  const { mode, budget_tokens, window, spill_chars, projection_chars, keep_verbatim_sends } = limits;
  const has = (source) => blocks.some((block) => block.source.startsWith(source));
  const facts = {
    Mode: `${mode}. ${MODES[mode]}`,
    Budget: `${count(budget_tokens, "token")} for earlier sends.`,
    Window: window && `${count(window, "token")}, which the whole prompt and the reply must fit.`,
    Summary: has("fold") && "Older sends no longer fitted, so a summary stands for them.",
    Shortened:
      has("projections") &&
      `Earlier sends keep ${count(projection_chars, "character")} of each reply and result.` +
        (keep_verbatim_sends ? ` The newest ${number(keep_verbatim_sends)} stay whole while they fit.` : ""),
    Rounds: has("folded_rounds") && "This send outgrew its room, so its earlier rounds were shortened.",
    Results: `A tool's result of over ${count(spill_chars, "character")} is cut to its start and end.`,
  };
  return html`
    <section class="stack tight" aria-label="What decides what is left out">
      <h3>What decides what is left out</h3>
      <${Facts} facts=${facts} />
    </section>
  `;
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
