// A list of named rows in a form, to which a person can add and from which they can remove.
import { html, useLayoutEffect, useRef } from "../lib/ui.js";
import { Button, Field, IconButton } from "../parts/controls.js";

/** `children(row, change)` renders the fields after a row's name. `noun` is what a row is called, and `blank` is new. */
export function Rows({ title, noun, example, hint, rows, blank, onChange, children }) {
  const [group, hasAdded] = [useRef(), useRef(false)];
  useLayoutEffect(() => {
    if (hasAdded.current) group.current.querySelector(".form-row:last-of-type input").focus();
    hasAdded.current = false;
  }, [rows.length]);

  function add() {
    hasAdded.current = true;
    onChange([...rows, blank]);
  }

  function remove(position) {
    group.current.querySelector(":scope > button").focus();
    onChange(rows.toSpliced(position, 1));
  }

  const change = (position, fields) => onChange(rows.with(position, { ...rows[position], ...fields }));
  const show = (row, position) => html`
    <div class="form-row" role="group" aria-label="${noun} ${position + 1}">
      <div class="row-fields">
        <${Field}
          label="Name"
          class="code"
          required
          placeholder=${example}
          value=${row.name}
          onInput=${(event) => change(position, { name: event.target.value })}
        />
        ${children(row, (fields) => change(position, fields))}
      </div>
      <${IconButton} icon="close" label="Remove ${noun} ${position + 1}" onClick=${() => remove(position)} />
    </div>
  `;
  return html`
    <fieldset ref=${group} class="form-rows">
      <legend>${title}</legend>
      <small>${hint}</small>
      ${rows.map(show)}
      <${Button} icon="plus" onClick=${add}>Add a ${noun}<//>
    </fieldset>
  `;
}
