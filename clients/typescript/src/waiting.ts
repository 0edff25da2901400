// Waits that a signal can cut short.

/** A longer delay overflows, and the timer then fires at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export function after(seconds: number, act: () => void): ReturnType<typeof setTimeout> {
  return setTimeout(act, Math.min(seconds * 1000, LONGEST_TIMER_MS));
}

/** Wait for some work, but throw the signal's reason as soon as it is aborted. The work itself goes on. */
export async function unlessAborted<T>(signal: AbortSignal | undefined, work: () => T | PromiseLike<T>): Promise<T> {
  if (!signal) return work();
  signal.throwIfAborted();
  let stop = () => {};
  try {
    return await new Promise<T>((resolve, reject) => {
      signal.addEventListener("abort", (stop = () => reject(signal.reason)));
      Promise.resolve(work()).then(resolve, reject);
    });
  } finally {
    signal.removeEventListener("abort", stop);
  }
}

export async function sleep(seconds: number, signal: AbortSignal | undefined): Promise<void> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  try {
    await unlessAborted(signal, () => new Promise<void>((resolve) => (timer = after(seconds, resolve))));
  } finally {
    clearTimeout(timer);
  }
}
