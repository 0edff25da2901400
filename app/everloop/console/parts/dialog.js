// Modal dialogs.
import { useAction } from "../lib/action.js";
import { html, useId, useLayoutEffect, useRef } from "../lib/ui.js";
import { Button, IconButton, submitTo } from "./controls.js";
import { ErrorMessage } from "./states.js";

/** A modal dialog that is open for as long as it is rendered. */
export function Dialog({ title, kind = "", onClose, children }) {
  const element = useRef();
  const id = useId();
  useLayoutEffect(() => {
    const dialog = element.current;
    dialog.showModal();
    dialog.querySelector(".field :is(input, textarea, select)")?.focus();
    // Closing the dialog returns the focus to the element that had it before.
    return () => dialog.close();
  }, []);
  return html`
    <dialog ref=${element} class=${kind} aria-labelledby=${id} onClose=${onClose}>
      <header>
        <h2 id=${id}>${title}</h2>
        <${IconButton} icon="close" label="Close" onClick=${onClose} />
      </header>
      <div class="dialog-body">${children}</div>
    </dialog>
  `;
}

/**
 * A form in a dialog. If `onSubmit(api, value)` fails, it shows the error and keeps what was typed. Its `draft` is kept
 * when the dialog is closed in any way but its Cancel button. `showError(error)` may return what to show for an error.
 */
export function FormDialog({ title, action, kind = "primary", draft, onSubmit, showError, onClose, children }) {
  const [run, busy, error] = useAction({ draft, inline: true });
  function finish() {
    draft?.discard();
    onClose();
  }
  const submit = () => run((api) => onSubmit(api, draft?.value).then(finish));
  return html`
    <${Dialog} title=${title} onClose=${onClose}>
      <form class="stack" onSubmit=${submitTo(submit)}>
        ${children} ${(error && showError?.(error)) ?? html`<${ErrorMessage} error=${error} />`}
        <div class="actions end">
          <${Button} onClick=${finish}>${draft?.isChanged ? "Discard" : "Cancel"}<//>
          <${Button} type="submit" kind=${kind} busy=${busy}>${action}<//>
        </div>
      </form>
    <//>
  `;
}
