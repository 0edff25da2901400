// Brief notifications.
import { createContext, html, useContext, useEffect, useMemo, useState } from "../lib/ui.js";
import { IconButton } from "./controls.js";

const SHOWN_MS = 6000;
const ToastContext = createContext();

/** Return `toast(text, tone)`, which returns a function that takes the toast away. */
export const useToast = () => useContext(ToastContext);

/** A toast disappears by itself. An error stays until it is dismissed or replaced, or its page is left. */
export function Toasts({ children }) {
  const [toast, setToast] = useState(null);
  const show = useMemo(
    () =>
      (text, tone = "") => {
        const shown = { text, tone };
        setToast(shown);
        return () => setToast((current) => (current === shown ? null : current));
      },
    [],
  );
  useEffect(() => {
    if (!toast) return;
    const dismiss = () => setToast(null);
    const timer = toast.tone === "bad" ? addEventListener("hashchange", dismiss) : setTimeout(dismiss, SHOWN_MS);
    return () => {
      clearTimeout(timer);
      removeEventListener("hashchange", dismiss);
    };
  }, [toast]);
  return html`
    <${ToastContext.Provider} value=${show}>${children}<//>
    <div class="toasts" aria-live="polite">
      ${
        toast &&
        html`<div class="toast ${toast.tone}">
          <span>${toast.text}</span><${IconButton} icon="close" label="Dismiss" onClick=${() => setToast(null)} />
        </div>`
      }
    </div>
  `;
}
