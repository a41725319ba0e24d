/** Far more frames than an item's own calls and awaits make. */
const MAX_FRAMES = 100;

/**
 * Which branch of each `Promise.all`, `allSettled` or `any` the running code is in, innermost first, as V8's async
 * stack trace has it. It is empty until a branch has awaited something, and until then branches run in a fixed order.
 */
export function currentBranch(): string {
  const { prepareStackTrace, stackTraceLimit } = Error;
  const trace: { stack?: string } = {};
  try {
    Error.stackTraceLimit = MAX_FRAMES;
    Error.prepareStackTrace = (_, frames) => frames.flatMap((frame) => frame.getPromiseIndex() ?? []).join('.');
    Error.captureStackTrace(trace);
    return trace.stack ?? '';
  } finally {
    Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  }
}
