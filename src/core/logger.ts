/** The part of a pino logger that Rookery uses. */
export interface Logger {
  debug: (fields: object, message: string) => void;
  info: (fields: object, message: string) => void;
  warn: (fields: object, message: string) => void;
  error: (fields: object, message: string) => void;
}

/** Calls a user's callback. If it throws or rejects, the error is logged and not passed on. */
export function harmless<Argument = void>(
  logger: Logger,
  what: string,
  callback: (argument: Argument) => unknown,
  argument?: Argument,
): Promise<void> | undefined {
  try {
    const returned = callback(argument as Argument) as PromiseLike<unknown> | undefined;
    if (typeof returned?.then === 'function') return logged(returned, logger, what);
  } catch (err) {
    logger.error({ err }, `${what} threw`);
  }
  return undefined;
}

function logged(work: PromiseLike<unknown>, logger: Logger, what: string): Promise<void> {
  return Promise.resolve(work).then(
    () => {},
    (err) => logger.error({ err }, `${what} threw`),
  );
}
