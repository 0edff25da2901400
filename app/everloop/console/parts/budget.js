// One user's budget: what is spent of it, and a form that sets it.
import { useAction } from "../lib/action.js";
import { path } from "../lib/api.js";
import { dollars } from "../lib/format.js";
import { useResource } from "../lib/resource.js";
import { html } from "../lib/ui.js";
import { Button, Field, submitTo } from "./controls.js";
import { ErrorMessage } from "./states.js";

export function Budget({ user }) {
  const route = path`/users/${user}/budget`;
  const { data: budget, error } = useResource((api) => api.get(route), [route]);
  const [run, busy] = useAction({ isSafeToRepeat: true });
  if (!budget) return html`<${ErrorMessage} error=${error} />`;

  const save = ({ amount, period }) => run((api) => api.put(route, { max_cost: Number(amount), period }));
  const remove = () => run((api) => api.delete(route));
  return html`
    <form class="card stack" aria-label="Budget" onSubmit=${submitTo(save)}>
      <p>${describe(budget)}</p>
      <div class="actions" key=${`${budget.max_cost} ${budget.period}`}>
        <${Field}
          label="Budget in US dollars"
          name="amount"
          type="number"
          min="0"
          step="any"
          required
          defaultValue=${budget.max_cost ?? ""}
        />
        <${Field} label="For each" name="period" as="select">
          ${["month", "day"].map((period) => html`<option value=${period} selected=${period === budget.period}>UTC ${period}</option>`)}
        <//>
      </div>
      <div class="actions">
        <${Button} type="submit" kind="primary" busy=${busy}>Set budget<//>
        ${budget.source === "user" && html`<${Button} busy=${busy} onClick=${remove}>Use the tenant's default<//>`}
      </div>
    </form>
  `;
}

function describe({ source, max_cost, period, spent, remaining, resets_at }) {
  if (max_cost === null) return "This user has no budget.";
  const whose = source === "tenant" ? "the tenant's default budget" : "their own budget";
  const state = remaining ? "It resets" : "No model is called for them until it resets";
  return `This user has spent ${dollars(spent)} of ${whose} of ${dollars(max_cost)} a ${period}. ${state} on ${resets_at.slice(0, 10)} at 00:00 UTC.`;
}
