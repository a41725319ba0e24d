type Log = (fields: object, message: string) => void;

/** The part of a pino logger that Rookery uses. */
export interface Logger {
  debug: Log;
  info: Log;
  warn: Log;
  error: Log;
}

/** Calls one of the user's callbacks, whose failure, at once or later, is logged and harms nothing. */
export function harmless(logger: Logger, what: string, callback: () => unknown): Promise<void> | undefined {
  const report = (err: unknown) => logger.error({ err }, `${what} threw`);
  try {
    const returned = callback() as PromiseLike<unknown> | undefined;
    if (typeof returned?.then === 'function') return Promise.resolve(returned).then(() => {}, report);
  } catch (error) {
    report(error);
  }
  return undefined;
}
