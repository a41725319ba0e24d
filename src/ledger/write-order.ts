import type { ErrorInfo } from '../core/errors.js';
import type { Answer, Invocation } from './wire.js';

/** A writer learns of its failure within a few batches and stops, so only recent ones need be remembered. */
const MAX_REMEMBERED = 20_000;

/** The writers that have had a call fail. Their later calls fail too, since each may depend on all before it. */
export class FailedWriters {
  readonly #errors = new Map<string, ErrorInfo>();

  /** `earlier` holds the failures of committed batches, when this is for one that may yet be rolled back. */
  constructor(private readonly earlier?: FailedWriters) {}

  refusal(call: Invocation): Answer | undefined {
    const writer = call[2]?.writer;
    if (writer === undefined) return undefined;
    const error = this.#errors.get(writer);
    return error ? { error } : this.earlier?.refusal(call);
  }

  note([, , fence]: Invocation, answer: Answer): Answer {
    if (fence?.writer === undefined || !('error' in answer)) return answer;
    this.#errors.set(fence.writer, answer.error);
    if (this.#errors.size > MAX_REMEMBERED) this.#errors.delete(this.#errors.keys().next().value as string);
    return answer;
  }
}
