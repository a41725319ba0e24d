// A reply that the main thread gets for a host, because an adapter, an AI SDK model and a client all live here.
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { AdapterPart } from '../../core/model.js';
import type { SdkFields, SdkPart } from '../../models/ai-sdk/send.js';
import type { Backend } from '../../models/backend.js';
import { classify } from '../../models/errors.js';
import type { WireRequest } from '../../models/protocol.js';
import { type ClientPart, type ClientRequest, sendThrough } from '../../models/through-client.js';
import type { PartBatch } from '../../threads/protocol.js';

/** A source that never waits would otherwise hold up the main thread. */
const MAX_BATCH = 256;

type Part = AdapterPart | ClientPart | SdkPart;

async function* partsFrom(
  { adapter, sdk, model }: Backend,
  request: WireRequest | ClientRequest,
  fieldsOf: SdkFields,
  signal: AbortSignal,
): AsyncGenerator<Part> {
  if (adapter) yield* adapter.stream({ ...(request as WireRequest), signal });
  else if (model) yield* sendThrough(model, request as ClientRequest, signal);
  else if (sdk)
    yield* (await import('../../models/ai-sdk/send.js')).sendToSdk(sdk, request as WireRequest, fieldsOf, signal);
}

export class ReplySource {
  readonly #abort = new AbortController();
  readonly #parts: AsyncGenerator<Part>;
  /** The read that the last batch did not wait for. */
  #next: Promise<IteratorResult<Part>> | undefined;

  constructor(backend: Backend, request: WireRequest | ClientRequest, fieldsOf: SdkFields) {
    this.#parts = partsFrom(backend, request, fieldsOf, this.#abort.signal);
  }

  /** Waits for one part, and takes with it all that follow in the same turn of the event loop. */
  async read(): Promise<PartBatch> {
    const parts: Part[] = [];
    let turnEnd: Promise<undefined> | undefined;
    try {
      while (parts.length < MAX_BATCH) {
        this.#next ??= this.#parts.next();
        const next = await (turnEnd ? Promise.race([this.#next, turnEnd]) : this.#next);
        if (!next) break;
        this.#next = undefined;
        if (next.done) return { parts, ended: true };
        // Copied now, since an adapter may change a part that it has yielded.
        parts.push(structuredClone(next.value));
        turnEnd ??= nextTurn(undefined);
      }
      return { parts };
    } catch (error) {
      return { parts, fault: classify(error) };
    }
  }

  close(): void {
    this.#abort.abort();
    this.#parts.return(undefined).catch(() => {});
  }
}
