// The client-side state of one run, updated from its event stream until the run is terminal.

import { emitEvent, encodePath, getJson, pollWhileVisible, streamEvents } from "../api.js";

const TERMINAL_STATUSES = ["ok", "degraded", "failed", "cancelled"];
const RETRY_SECONDS = 1.5;
const MIN_REFRESH_DELAY_MS = 120;

export const isTerminal = ({ status }) => TERMINAL_STATUSES.includes(status);

/** `onChange` is called after each change to the returned `run`. */
export async function watchRun(id, signal, onChange) {
  const getResource = (suffix) => getJson(encodePath`runs/${id}` + suffix, signal);
  const [result, request] = await Promise.all([getResource(""), getResource("/request")]);
  const run = {
    id,
    result,
    request,
    events: [],
    progress: {},
    waits: [],
    files: [],
    isNotFound: false,
  };
  let [latestResult, isStreaming, isRefreshing, isStale, mayHaveFiles] = [
    result,
    false,
    false,
    false,
    true,
  ];

  // Update `run.result` atomically with the matching graph layout and files.
  async function fetchDetails() {
    const [result, shouldFetchFiles] = [latestResult, mayHaveFiles];
    mayHaveFiles = false;
    const [layout, [inboxEntry], files] = await Promise.all([
      // The graph request fails if the run's skills were removed; the rest can still be rendered.
      getResource("/graph").catch((error) => run.layout ?? error),
      result.waiting.length ? getJson(encodePath`inbox?run_id=${id}`, signal) : [],
      shouldFetchFiles ? getResource("/files") : run.files,
    ]).catch((error) => {
      mayHaveFiles = true;
      throw error;
    });
    if (result.waiting.length !== run.result.waiting.length) emitEvent("inbox-changed");
    Object.assign(run, { result, layout, files, waits: inboxEntry?.waiting ?? [] });
  }

  async function refreshRun() {
    isStale = true;
    if (isRefreshing) return;
    isRefreshing = true;
    while (isStale && !signal.aborted) {
      const startTime = performance.now();
      isStale = false;
      try {
        await fetchDetails();
      } catch (error) {
        isStale = error.code !== "NOT_FOUND";
        await new Promise((resolve) => setTimeout(resolve, RETRY_SECONDS * 1000));
        continue;
      }
      onChange();
      // Throttle in proportion to the refresh time, so that large runs render less often.
      await new Promise((resolve) =>
        setTimeout(resolve, MIN_REFRESH_DELAY_MS + 2 * (performance.now() - startTime)),
      );
    }
    isRefreshing = false;
  }

  function handleEvent({ type, data }) {
    if (type === "result" && JSON.stringify(data) === JSON.stringify(latestResult)) return;
    if (type === "result") latestResult = data;
    else if (type === "progress") run.progress = data;
    else run.events.push(data);
    mayHaveFiles ||= JSON.stringify(data.output ?? data.outputs ?? data.waiting ?? 0).includes(
      '"/',
    );
    refreshRun();
  }

  async function consumeStream() {
    if (isStreaming) return true;
    isStreaming = true;
    const controller = new AbortController();
    // Browsers allow only six connections per host, so a hidden tab closes its stream.
    const streamSignal = AbortSignal.any([signal, controller.signal]);
    document.addEventListener("visibilitychange", () => controller.abort(), {
      signal: streamSignal,
    });
    let lastEvent;
    try {
      for await (lastEvent of streamEvents(
        encodePath`runs/${id}/events?after=${run.events.length}`,
        streamSignal,
      ))
        handleEvent(lastEvent);
    } catch (error) {
      run.isNotFound = error.code === "NOT_FOUND";
      if (run.isNotFound) onChange();
    } finally {
      isStreaming = false;
      controller.abort();
    }
    return !run.isNotFound && !(lastEvent?.type === "result" && isTerminal(lastEvent.data));
  }

  await fetchDetails();
  pollWhileVisible(consumeStream, RETRY_SECONDS, signal);
  return { run, reconnect: () => void consumeStream() };
}
