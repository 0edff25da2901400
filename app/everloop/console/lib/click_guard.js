// Makes a click act on what the person saw. A button ignores the pointer for a moment after it appears, moves, changes
// its label or is clicked, because that click was aimed at whatever was there before. The keyboard follows the focus and
// not a position, so it is never held up.
const SETTLE_MS = 500;
const TOLERANCE_PX = 6;

const labelOf = (button) => button.getAttribute("aria-label") ?? button.textContent;

/** Guard the buttons under `root`, until the function that this returns is called. */
export function guardClicks(root) {
  const lifetime = new AbortController();
  const first = { capture: true, signal: lifetime.signal };
  const seen = new WeakMap();
  let frame, timer;

  const isSettling = (button) => performance.now() < (seen.get(button)?.settlesAt ?? Infinity);

  /** Note where each button is. `byPerson` is set after a scroll or a resize, which surprises nobody. */
  function measure(byPerson) {
    cancelAnimationFrame(frame);
    frame = null;
    const buttons = [...root.querySelectorAll("button")];
    for (const button of buttons) {
      const [{ x, y }, label, before] = [button.getBoundingClientRect(), labelOf(button), seen.get(button)];
      const hasMoved = before && !byPerson && Math.hypot(x - before.x, y - before.y) > TOLERANCE_PX;
      const isNew = !before || hasMoved || label !== before.label;
      seen.set(button, { x, y, label, settlesAt: isNew ? performance.now() + SETTLE_MS : before.settlesAt });
    }
    mark(buttons);
  }

  function mark(buttons = [...root.querySelectorAll("button")]) {
    // The clock is read once for each button, or one could settle after it is marked and before the timer is set.
    const settling = new Set(buttons.filter(isSettling));
    for (const button of buttons) {
      const state = settling.has(button) || button.ariaBusy === "true" ? "true" : null;
      if (button.ariaDisabled !== state) button.ariaDisabled = state;
    }
    if (!timer && settling.size) timer = setTimeout(() => ((timer = null), mark()), SETTLE_MS / 10);
  }

  const observer = new MutationObserver((changes) => {
    if (changes.some(({ attributeName }) => attributeName !== "aria-disabled"))
      frame ??= requestAnimationFrame(() => measure(false));
  });
  observer.observe(root, { subtree: true, childList: true, characterData: true, attributes: true });
  // A scroll that follows a change of the page is the console's own.
  for (const type of ["scroll", "resize"]) addEventListener(type, () => frame || measure(true), first);

  function onClick(event) {
    const button = event.target.closest("button");
    if (!button || event.detail === 0) return;
    if (frame) measure(false);
    if (event.detail > 1 || isSettling(button)) {
      event.preventDefault();
      event.stopPropagation();
    } else {
      seen.get(button).settlesAt = performance.now() + SETTLE_MS;
      mark();
    }
  }
  root.addEventListener("click", onClick, first);
  // A key that is held down presses a button once.
  const isHeldEnter = (event) => event.repeat && event.key === "Enter" && !event.target.matches("textarea");
  root.addEventListener("keydown", (event) => isHeldEnter(event) && event.preventDefault(), first);
  return () => {
    lifetime.abort();
    observer.disconnect();
    // A later look would take every new button for one that has not settled, for ever.
    clearTimeout(timer);
    cancelAnimationFrame(frame);
  };
}
