import type { ErrorCode } from './error-codes.js';

/** An error as plain data: the form that is sent between threads, stored in the ledger and returned in results. */
export interface ErrorInfo {
  name: string;
  message: string;
  code?: ErrorCode;
  status?: number;
  stack?: string;
  cause?: ErrorInfo;
}

/** Every error that Rookery throws. `code` is stable; the message is for people. */
export class RookeryError extends Error {
  override name = 'RookeryError';
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: { cause?: unknown }) {
    super(message, options);
    this.code = code;
  }
}

export function closedError(): RookeryError {
  return new RookeryError('closed', 'The runtime is closed.');
}

/** Deep enough for any real chain of causes, and stops a circular one. */
const MAX_CAUSES = 5;

/** Describes anything that was thrown. Never throws itself, even on a value with hostile getters. */
export function describeError(thrown: unknown, depth = 0): ErrorInfo {
  try {
    if (typeof thrown !== 'object' || thrown === null) return { name: 'Error', message: String(thrown) };
    const { name, message, code, statusCode, status = statusCode, stack, cause } = thrown as Record<string, unknown>;
    const info: ErrorInfo = {
      name: typeof name === 'string' ? name : 'Error',
      message: typeof message === 'string' ? message : JSON.stringify(thrown),
    };
    if (typeof code === 'string' || typeof code === 'number') info.code = String(code);
    if (typeof status === 'number') info.status = status;
    if (typeof stack === 'string') info.stack = stack;
    if (cause !== undefined && depth < MAX_CAUSES) info.cause = describeError(cause, depth + 1);
    return info;
  } catch {
    return { name: 'Error', message: 'A value that cannot be described was thrown' };
  }
}

/** The inverse of `describeError`, for the far side of a port. */
export function reviveError({ message, cause, ...fields }: ErrorInfo): Error {
  const options = cause && { cause: reviveError(cause) };
  const error =
    fields.name === 'RookeryError'
      ? new RookeryError(fields.code ?? 'internal', message, options)
      : new Error(message, options);
  return Object.assign(error, fields);
}

export function messageOf(thrown: unknown): string {
  return describeError(thrown).message;
}

/** Loads an optional peer dependency, or says what to install. */
export async function loadPeer<T>(name: string, feature: string, load: () => Promise<T>): Promise<T> {
  try {
    return await load();
  } catch (cause) {
    if (!describeError(cause).code?.endsWith('MODULE_NOT_FOUND')) throw cause;
    throw new RookeryError('missing_dependency', `${feature} needs the ${name} package: run \`npm install ${name}\`.`, {
      cause,
    });
  }
}

/** Whether an error's code says that the ledger's store failed, and so says nothing of the work itself. */
export function isStoreFailure(code = ''): boolean {
  return code.startsWith('ledger_');
}
