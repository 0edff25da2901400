// The page that asks for an API key.
import { Api } from "../lib/api.js";
import { html, useLayoutEffect, useRef, useState } from "../lib/ui.js";
import { Button, Checkbox, Field, submitTo } from "../parts/controls.js";
import { ErrorMessage } from "../parts/states.js";

export function Unlock({ onUnlock }) {
  const [error, setError] = useState();
  const form = useRef();
  useLayoutEffect(() => {
    document.title = "Everloop";
    form.current.key.focus();
  }, []);

  function check({ key, keep }) {
    // An end user's token could use almost none of the console.
    new Api(key.trim(), () => {}).get("/me").then(
      (caller) =>
        caller.user
          ? setError(new Error("An end user may not open the console. That takes a key."))
          : onUnlock(key.trim(), Boolean(keep)),
      (problem) => setError(problem.status === 401 ? new Error("The service does not know that key.") : problem),
    );
  }

  return html`
    <main class="unlock">
      <form ref=${form} class="card stack" onSubmit=${submitTo(check)}>
        <img src="console/icon.svg" alt="" width="40" height="40" />
        <h1>Open Everloop</h1>
        <${Field}
          label="API key"
          name="key"
          type="password"
          autocomplete="current-password"
          required
          hint="The service's EVERLOOP_API_KEY, or a tenant's key."
        />
        <${Checkbox} name="keep" label="Keep it in this browser" />
        <${ErrorMessage} error=${error} />
        <${Button} type="submit" kind="primary">Continue<//>
      </form>
    </main>
  `;
}
