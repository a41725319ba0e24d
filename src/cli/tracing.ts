// A config file may register a tracer provider, but has no moment at which to shut it down.
import { settlesWithin } from '../core/async.js';
import { messageOf } from '../core/errors.js';
import { err } from './terminal/streams.js';
import { oneLine } from './terminal/text.js';

/** As long as an OTLP exporter tries by default. */
const SEND_MS = 10_000;

/** What an SDK's provider has beyond the API, which hands out a proxy for it. */
interface Provider {
  getDelegate?(): Provider;
  forceFlush?(): Promise<void>;
  shutdown?(): Promise<void>;
}

/** Never rejects: lost spans are worth a line, but do not change how the run ended. */
export async function sendSpans(): Promise<void> {
  // If the package is missing, the runtime has said so.
  const api = await import('@opentelemetry/api').catch(() => undefined);
  const proxy = api?.trace.getTracerProvider() as Provider | undefined;
  const provider = proxy?.getDelegate?.() ?? proxy;
  const warn = (why: unknown) =>
    err(`rookery: Some spans were not sent: ${oneLine([why].flat().map(messageOf).join('; '))}\n`);
  const send = async () => {
    await provider?.forceFlush?.();
    // Only this waits for a batch that was already on its way.
    await provider?.shutdown?.();
  };
  if (!(await settlesWithin(send().catch(warn), SEND_MS))) warn(`the exporter took over ${SEND_MS / 1000} seconds`);
}
