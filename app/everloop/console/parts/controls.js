// Buttons and form controls.
import { html, useId } from "../lib/ui.js";
import { Icon } from "./icon.js";

/** A `busy` button keeps its focus, which a `disabled` one would lose. */
export const Button = ({ kind = "", icon, busy, children, ...rest }) => html`
  <button type="button" class="button ${kind}" aria-busy=${busy} ...${rest}>
    ${icon && html`<${Icon} name=${icon} />`}${children}
  </button>
`;

export const IconButton = ({ icon, label, kind = "", ...rest }) =>
  html`<${Button} kind="quiet square ${kind}" icon=${icon} aria-label=${label} title=${label} ...${rest} />`;

export function Field({ label, hint, as = "input", ...rest }) {
  const id = useId();
  return html`
    <div class="field">
      <label for=${id}>${label}</label>
      <${as} id=${id} aria-describedby=${hint && `${id}-hint`} ...${rest} />
      ${hint && html`<small id="${id}-hint">${hint}</small>`}
    </div>
  `;
}

export const Checkbox = ({ label, ...rest }) =>
  html`<label class="check"><input type="checkbox" ...${rest} />${label}</label>`;

/** A choice made of radio buttons, so that the arrow keys work. `options` maps each value to its label. */
export function RadioGroup({ label, options, value, onChange, kind = "segments" }) {
  const name = useId();
  return html`
    <div class=${kind} role="radiogroup" aria-label=${label}>
      ${Object.entries(options).map(
        ([option, text]) => html`
          <label
            ><input
              type="radio"
              name=${name}
              checked=${option === value}
              onChange=${() => onChange(option)}
            />${text}</label
          >
        `,
      )}
    </div>
  `;
}

/** Make a form's `onSubmit` handler, which calls `handle` with an object of the form's named fields. */
export const submitTo = (handle) => (event) => {
  event.preventDefault();
  handle(Object.fromEntries(new FormData(event.currentTarget)));
};
