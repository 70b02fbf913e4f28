// Where a run's time went: who worked when, and the chain of work that set its length.

// The first release's model calls have no start but what their length gives, which is a little off.
const SLACK_MS = 3;
// The most of the axis that all standstills may take. A lunch break must not hide the work.
const STANDSTILL_SHARE = 0.18;

/** Each stretch of work or waiting, by its start: `{who, label, path, start, end, status}`. */
export function spansOf(run, now) {
  const spans = [];
  const add = (span, end, error) => {
    const status = error ? "failed" : end ? "completed" : "running";
    spans.push({ ...span, end: end ?? now, status });
  };
  for (const { purpose, step_id: path, start, end, error } of run.modelCalls) {
    const isTurn = purpose === "step";
    // An llm step is drawn by its attempts, which are known as soon as they begin.
    if (isTurn && run.step(path).kind === "llm") continue;
    add(
      { who: "model", label: isTurn ? "agent" : purpose, path, start, isStep: isTurn },
      end,
      error,
    );
  }
  for (const { path, kind, attempts, calls, end: over } of [
    ...run.firstTries,
    ...run.steps.values(),
  ]) {
    for (const { tool, start, end, error } of attempts) {
      const who = tool ? "tool" : kind === "llm" && "model";
      if (who) add({ who, label: tool ?? kind, path, start, isStep: true }, end, error);
    }
    for (const { tool, at: start, result } of calls) {
      add(
        { who: "tool", label: tool, path, start, isStep: true },
        result?.at ?? over,
        result?.error,
      );
    }
  }
  for (const { path, start, end } of run.waits) {
    const status = end ? "completed" : "waiting";
    spans.push({ who: "person", label: "a person", path, start, end: end ?? now, status });
  }
  return spans.sort((a, b) => a.start - b.start);
}

/** From the last span backwards, the one that ended last before each began. */
export function criticalPath(spans) {
  const path = new Set();
  let before = Infinity;
  for (const span of spans.toSorted((a, b) => b.end - a.end || a.start - b.start)) {
    if (span.end > before + SLACK_MS || span.start >= before) continue;
    path.add(span);
    before = span.start;
  }
  return path;
}

/** The spans in as few lanes as hold them without overlap. */
export function inLanes(spans) {
  const lanes = [];
  for (const span of spans) {
    const free = lanes.find((lane) => lane.at(-1).end <= span.start);
    if (free) free.push(span);
    else lanes.push([span]);
  }
  return lanes;
}

/** `at(time)`, a time's place on the axis from 0 to 1, and the stretches that it shortens. */
export function axisOf(run, now) {
  const stills = run.standstills.map(({ start, end }) => ({ start, end: end ?? now }));
  const working = stills.reduce((left, s) => left - (s.end - s.start), now - run.startedAt);
  const most = Math.max(1, (working * STANDSTILL_SHARE) / stills.length);
  const folds = stills.filter((still) => still.end - still.start > most);
  const length = (time) =>
    folds.reduce((sum, { start, end }) => {
      const share = Math.min(1, Math.max(0, (time - start) / (end - start)));
      return sum - share * (end - start - most);
    }, time - run.startedAt);
  const whole = Math.max(1, length(now));
  return { at: (time) => length(time) / whole, folds };
}
